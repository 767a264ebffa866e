// The visit's outcome and date, the note, and signing.
import { createElement, ignoreDoubleClick, renderList, setUnlessFocused } from "./dom.js"
import { ReasonInput } from "./reason.js"

export class Signature {
  constructor(viewer) {
    const { actionQueue, data } = viewer
    const getElement = (this.getElement = id => viewer.getElement(id))
    const onClick = (id, handler) => (getElement(id).onclick = ignoreDoubleClick(handler))
    this.viewer = viewer
    getElement("outcome").append(...data.choices.outcomes.map(({ value, label }) => createElement("option", { value }, label)))
    getElement("outcome").onchange = ({ target }) => this.setPlan(target.value, null)
    const due = getElement("due")
    due.oninput = () => {
      this.isDateInvalid = !due.value || !due.validity.valid
      if (this.isDateInvalid) viewer.refresh()
      else this.setPlan(getElement("outcome").value, due.value)
    }
    due.onblur = () => {
      const wasCleared = this.isDateInvalid && !due.value && !due.validity.badInput
      if (wasCleared) this.setPlan(getElement("outcome").value, null)
      else viewer.refresh()
    }
    this.reason = new ReasonInput(getElement("outcome-reason"), "Reason for the outcome", data.choices.outcomeReasons, text =>
      actionQueue.enqueue("outcome_reason", { text }),
    )
    getElement("note").oninput = ({ target }) => actionQueue.enqueue("note", { text: target.value })
    getElement("second").onchange = ({ target }) => viewer.send("second", { requested: target.checked })
    onClick("proposed", () => this.setPlan(null, null))
    onClick("cancel-second", () => viewer.send("cancel_second"))
    onClick("keep", () => this.keepGrades())
    onClick("follow", () => viewer.send("follow_marks"))
    onClick("sign", () => this.sign())
    onClick("skip", () => viewer.send("skip"))
  }

  setPlan(outcome, due) {
    this.isDateInvalid = false
    this.viewer.send("plan", { outcome, due })
  }

  keepGrades() {
    if (!this.state.conflicts.length) return
    for (const draft of this.viewer.drafts) draft.saveUndoStep()
    this.viewer.send("keep_grades")
  }

  /** The server refuses if the grades or the outcome no longer match the displayed `digest`. */
  sign() {
    if (!this.localBlocker) this.viewer.send("sign", { digest: this.state.digest })
  }

  /** What blocks signing and is known only to the browser: an unseen photograph or an invalid date. */
  get localBlocker() {
    const { data, seen, photograph: open } = this.viewer
    const unseen = data.photographs.filter(({ id }) => id !== null && !seen.has(id))
    const other = unseen.find(({ id }) => id !== open.id)
    if (other) return `Press → to see: ${other.title.toLowerCase()}.`
    if (unseen.length) return "The photograph is loading."
    return this.isDateInvalid ? this.state.dateHint : null
  }

  show(state) {
    const { getElement } = this
    const { actionQueue } = this.viewer
    this.state = state
    const blocker = state.obstacle ?? this.localBlocker ?? state.blocker
    getElement("decide").hidden = !state.editable
    getElement("conflict").hidden = !state.conflicts.length
    renderList(getElement("conflicts"), state.conflicts, line => createElement("p", {}, line))
    getElement("outcome").className = state.tone
    getElement("due-label").textContent = state.dueLabel
    getElement("proposed").hidden = !state.proposed && !this.isDateInvalid
    getElement("proposed").textContent = state.proposed ?? "Back to the proposed date"
    getElement("second").parentElement.hidden = !state.mayAskSecond
    getElement("cancel-second").hidden = !state.mayCancelSecond
    getElement("refusal").textContent = state.refusal
    getElement("sign").firstChild.textContent = state.label
    getElement("sign").disabled = Boolean(blocker)
    getElement("blocker").textContent = blocker ?? state.signer

    // Assigning `min` or `max` resets the digits being typed, so that 1 then 5 would give the 5th.
    const due = getElement("due")
    if (!due.matches(":focus") && !this.isDateInvalid) Object.assign(due, { min: state.earliest, max: state.latest })
    if (!actionQueue.has("plan")) getElement("outcome").value = state.outcome
    if (!actionQueue.has("plan") && !this.isDateInvalid) setUnlessFocused(due, state.due)
    if (!actionQueue.has("note")) setUnlessFocused(getElement("note"), state.note)
    if (!actionQueue.has("second")) getElement("second").checked = state.askSecond
    this.reason.show(state.asksReason, actionQueue.has("outcome_reason") ? null : state.reason)
  }
}
