// The reason for overruling the machine: one click on a listed reason, or free text.
import { createElement, ignoreDoubleClick, setUnlessFocused } from "./dom.js"

export class ReasonInput {
  constructor(host, label, reasons, onChange) {
    this.host = host
    this.input = createElement("input", { "aria-label": label, placeholder: "Or type a reason", autocomplete: "off" })
    this.input.oninput = () => onChange(this.input.value)
    this.input.onblur = () => this.render()
    const createButton = reason => {
      const onclick = ignoreDoubleClick(() => ((this.input.value = reason), this.render(), onChange(reason)))
      return createElement("button", { onclick }, reason)
    }
    this.choices = createElement("div", { className: "pills" }, createElement("b", {}, "Why?"), ...reasons.map(createButton))
    host.append(this.choices, this.input)
  }

  /** With `text` null, the input keeps its value. */
  show(visible, text) {
    const appeared = visible && this.host.hidden
    this.host.hidden = !visible
    if (text !== null) setUnlessFocused(this.input, text)
    if (!this.input.matches(":focus")) this.render()
    if (appeared) this.host.scrollIntoView({ block: "nearest" })
  }

  /** The choices are offered while there is no reason. */
  render() {
    this.choices.hidden = Boolean(this.input.value.trim())
    this.host.classList.toggle("missing", !this.choices.hidden)
  }
}
