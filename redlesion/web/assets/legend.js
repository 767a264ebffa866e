// The number of counted marks of each kind, with buttons that hide or reject that kind.
import { createElement, setPressed } from "./dom.js"
import { createGlyph } from "./marks.js"

const UNCOUNTED_LABELS = { doubtful: "doubtful", blemish: "on a camera blemish" }

export class Legend {
  constructor(root, kinds, { onToggle, onReject }) {
    this.uncounted = root.querySelector("#uncounted")
    this.entries = kinds.map((kind, index) => {
      const name = kind.label.toLowerCase()
      const count = createElement("b", { className: "count" })
      const toggle = createElement("button", { title: `Show or hide: ${name}`, onclick: () => onToggle(index) }, createGlyph(kind), kind.label, count)
      const title = `Reject every ${name}`
      const reject = createElement("button", { title, "aria-label": title, className: "reject-all", onclick: () => onReject(index) }, "×")
      root.querySelector("#legend").append(createElement("div", {}, toggle, reject))
      return { toggle, count, reject }
    })
  }

  /** `rejectable` are the marks that are currently drawn and editable. */
  show(marks, rejectable, hiddenKinds) {
    const withStatus = status => marks.filter(mark => mark.status === status)
    const uncounted = Object.entries(UNCOUNTED_LABELS).flatMap(([status, label]) => {
      const { length } = withStatus(status)
      return length ? `${length} ${label}` : []
    })
    this.uncounted.textContent = uncounted.length ? `Not counted: ${uncounted.join(", ")}` : ""
    this.entries.forEach(({ toggle, count, reject }, kind) => {
      setPressed(toggle, !hiddenKinds.has(kind))
      reject.disabled = !rejectable.some(mark => mark.kind === kind)
      count.textContent = withStatus(undefined).filter(mark => mark.kind === kind).length
    })
  }
}
