// The Today page's list: one row for each visit, with its thumbnails and advice.
import { createChip, createElement, ignoreDoubleClick, mount } from "./dom.js"

function renderEye({ name, state, thumbnails }) {
  const images = thumbnails.map(src => createElement("img", { src, alt: name, loading: "lazy" }))
  return createElement(
    "div",
    { className: "eye", role: "group", "aria-label": name },
    createElement("p", {}, `${name} `, createChip(state)),
    createElement("div", { className: "thumbnails" }, ...images),
  )
}

class TodayList {
  constructor(root, { setTriggerValue }) {
    this.list = root.querySelector("ul")
    this.setTriggerValue = setTriggerValue
    this.rows = new Map()
  }

  /** An unchanged row keeps its element, so that a refresh does not fetch its thumbnails again. */
  update({ visits, canOpen }) {
    const keys = visits.map(visit => JSON.stringify([visit, canOpen]))
    if (keys.join() === [...this.rows.keys()].join()) return
    this.rows = new Map(keys.map((key, index) => [key, this.rows.get(key) ?? this.renderVisit(visits[index], canOpen)]))
    this.list.replaceChildren(...this.rows.values())
  }

  renderVisit({ id, patient, acuity, eyes, advice }, canOpen) {
    const createButton = (label, trigger) =>
      createElement("button", { onclick: ignoreDoubleClick(() => this.setTriggerValue(trigger, id)) }, label)
    const buttons = [createButton("Clinical details", "edited"), canOpen && createButton("Open the case", "opened")]
    return createElement(
      "li",
      {},
      createElement(
        "div",
        { className: "patient" },
        createElement("strong", {}, createElement("bdi", {}, patient.text)),
        createElement("bdi", { className: "quiet" }, patient.detail),
        createElement("p", { className: "quiet" }, acuity),
        createElement("div", { className: "buttons" }, ...buttons),
      ),
      ...eyes.map(renderEye),
      createElement("div", { className: "notes" }, ...advice.map(({ text, tone }) => createElement("p", { className: `advice ${tone}` }, text))),
    )
  }
}

export default mount(TodayList)
