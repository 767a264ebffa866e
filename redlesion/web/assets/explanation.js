// Why the machine graded the open photograph as it did. web/viewer/explanation.py supplies the content.
import { createChip, createElement, renderList } from "./dom.js"

const createLabelOrChip = item => (item.tone ? createChip(item) : createElement("b", {}, item))
const toPercent = fraction => `${100 * fraction}%`

/** `explanation` is null if the machine has no opinion, or its opinion is hidden. */
export function showExplanation(viewer, explanation) {
  const getElement = id => viewer.getElement(id)
  getElement("opinion").hidden = getElement("machine").hidden = !explanation
  if (!explanation) return getElement("explanation").replaceChildren()
  const { heading, chips, grades, referral, marksGrade, lines } = explanation
  renderList(getElement("what-if"), [heading, ...chips], createLabelOrChip)
  renderList(getElement("probabilities"), grades, createBar)
  renderList(getElement("referral"), referral ? [referral] : [], createReferralGauge)
  renderList(getElement("marks-grade"), marksGrade ? ["The marks alone support", marksGrade] : [], createLabelOrChip)
  renderList(getElement("explanation"), lines, line => createElement("li", {}, line))
}

function createBar({ label, probability, text, tone }) {
  const meter = { role: "meter", "aria-label": label, "aria-valuenow": Math.round(100 * probability), className: "track" }
  return createElement(
    "div",
    { className: tone },
    createElement("span", {}, label),
    createElement("span", meter, createElement("i", { style: `width: ${toPercent(probability)}` })),
    createElement("span", {}, text),
  )
}

function createReferralGauge({ probability, threshold, text, thresholdText, tone }) {
  const fill = createElement("i", { style: `width: ${toPercent(probability)}` })
  const tick = createElement("b", { title: "The referral threshold", style: `left: ${toPercent(threshold)}` })
  const caption = createElement("p", {}, createElement("span", {}, text), createElement("span", {}, thresholdText))
  return createElement("div", { className: tone }, caption, createElement("span", { className: "track" }, fill, tick))
}
