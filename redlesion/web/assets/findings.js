// The reader's findings for the open eye. Every change is sent to the server, which derives the result.
import { createChip, createElement, ignoreDoubleClick, renderList, setUnlessFocused } from "./dom.js"
import { ReasonInput } from "./reason.js"

const ACTIONS = ["grade", "macula", "shows_through", "finding", "absent"]

export class Findings {
  constructor(viewer) {
    const { actionQueue, data } = viewer
    const getElement = (this.getElement = id => viewer.getElement(id))
    const send = (name, details) => viewer.send(name, { eye: this.eye.side, ...details })
    const setField = (field, value) => send("finding", { field, value })
    const enqueueField = (field, value) => actionQueue.enqueue("finding", { eye: this.eye.side, field, value })
    Object.assign(this, { actionQueue, diseaseChoices: data.choices.diseases })

    this.setters = {
      grade: createPills(getElement("grades"), data.choices.grades, grade => send("grade", { grade })),
      macular_risk: createPills(getElement("macula"), data.choices.macula, risk => send("macula", { risk })),
      signs: createPills(getElement("signs"), data.choices.signs, signs => setField("signs", signs), { multiple: true }),
      laser: createPills(getElement("laser"), data.choices.lasers, laser => setField("laser", laser)),
      diseases: diseases => this.showDiseases(diseases),
    }
    this.reason = new ReasonInput(getElement("grade-reason"), "Reason for the grade", data.choices.gradeReasons, text => enqueueField("reason", text))
    this.setDiseases = diseases => (this.showDiseases(diseases), setField("diseases", diseases))
    for (const [label, diseases] of Map.groupBy(data.choices.diseases, ({ urgency }) => urgency)) {
      const options = diseases.map(({ value, label }) => createElement("option", { value }, label))
      getElement("disease").append(createElement("optgroup", { label }, ...options))
    }
    getElement("disease").onchange = ({ target }) => {
      this.setDiseases([...new Set([...this.diseases, target.value])])
      target.value = ""
    }
    getElement("disease_note").oninput = ({ target }) => enqueueField("disease_note", target.value)
    for (const field of ["cannot_photograph", "flag_dismissed"]) {
      getElement(field).onchange = ({ target }) => setField(field, target.checked)
    }
    getElement("shows_through").onchange = ({ target }) => send("shows_through", { shows: target.checked })
    getElement("absent").onchange = ({ target }) => send("absent", { absent: target.checked })
    getElement("confirm-grade").onclick = ignoreDoubleClick(() => send("grade", { grade: this.eye.findings.grade }))
    for (const button of viewer.getButtons("side")) {
      button.onclick = ignoreDoubleClick(() => viewer.send("side", { photograph: viewer.photograph.id, eye: button.value }))
    }
  }

  /** Select the grade `offset` steps from the current one. */
  stepGrade(offset) {
    const buttons = [...this.getElement("grades").children]
    const index = buttons.findIndex(button => button.ariaChecked === "true")
    if (this.getElement("grades").checkVisibility()) buttons[index < 0 ? 0 : index + offset]?.click()
  }

  showDiseases(diseases) {
    this.diseases = diseases
    const selected = this.diseaseChoices.filter(({ value }) => diseases.includes(value))
    renderList(this.getElement("diseases"), selected, ({ value, label }) => {
      const onclick = ignoreDoubleClick(() => this.setDiseases(this.diseases.filter(other => other !== value)))
      return createElement("button", { "aria-pressed": true, "aria-label": `Remove: ${label}`, onclick }, `${label} ×`)
    })
  }

  show({ eyes, readings, notices, editable }, photograph, photoNotices) {
    const { getElement } = this
    const eye = eyes.find(({ side }) => side === photograph.side)
    const eyeChanged = eye.side !== this.eye?.side
    const setVisible = (id, visible) => (getElement(id).hidden = !visible)
    const setCheckboxVisible = (id, visible) => (getElement(id).parentElement.hidden = !visible)
    this.eye = eye
    getElement("grade").textContent = eye.chip.text
    getElement("grade").className = eye.chip.tone
    getElement("caption").textContent = eye.caption
    setVisible("controls", editable)
    setVisible("side", editable && !eye.side)
    renderList(getElement("notices"), [...notices, ...photoNotices], ({ text, tone }) => createElement("p", { className: `notice ${tone}` }, text))
    renderList(getElement("readings"), readings, createReading)
    if (!editable) return

    setVisible("gradable", eye.photographed)
    setVisible("confirm-grade", eye.needsConfirmation)
    setVisible("unphotographed", eye.mayLackPhotograph)
    setCheckboxVisible("flag_dismissed", eye.flagged)
    setCheckboxVisible("shows_through", eye.findings.grade === null || eye.findings.shows_through)
    setCheckboxVisible("absent", eye.mayBeAbsent)
    const isPending = !eyeChanged && this.actionQueue.has(...ACTIONS)
    this.reason.show(eye.asksReason, isPending ? null : eye.findings.reason)
    if (isPending) return

    for (const [field, setValue] of Object.entries(this.setters)) setValue(eye.findings[field])
    setUnlessFocused(getElement("disease_note"), eye.findings.disease_note)
    for (const field of ["cannot_photograph", "shows_through", "flag_dismissed"]) getElement(field).checked = eye.findings[field]
    getElement("absent").checked = eye.absent
  }
}

/** Add a toggle button for each `{value, label}` choice. Returns the function that sets the selection. */
function createPills(host, choices, onChange, { multiple = false } = {}) {
  let selection
  const isSelected = value => (multiple ? selection.includes(value) : selection === value)
  const setSelection = value => {
    selection = value
    choices.forEach((choice, index) => (host.children[index].ariaChecked = isSelected(choice.value)))
  }
  for (const { value, label } of choices) {
    const onclick = ignoreDoubleClick(() => {
      setSelection(multiple ? choices.map(choice => choice.value).filter(other => isSelected(other) !== (other === value)) : value)
      onChange(selection)
    })
    host.append(createElement("button", { role: multiple ? "checkbox" : "radio", onclick }, label))
  }
  return setSelection
}

function createReading({ title, when, isEffective, expanded, eyes, plan, comments }) {
  return createElement(
    "details",
    { className: isEffective ? "" : "replaced", open: expanded },
    createElement("summary", {}, createElement("b", {}, title), " ", createElement("small", {}, when)),
    ...eyes.map(line => createElement("p", {}, line)),
    createElement("p", {}, createChip(plan), " ", plan.due),
    ...comments.map(text => createElement("p", { className: "quiet" }, createElement("bdi", {}, text))),
  )
}
