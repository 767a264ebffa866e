// The viewer's keyboard shortcuts. The help list is in viewer.html.
import { bindShortcuts, SIGN_DELAY_MS } from "./shortcuts.js"
import { FOVEA } from "./toolbar.js"

export function bindKeyboard(viewer, signal) {
  const { signature, stage } = viewer
  const stepThroughMarks = step => {
    const { shown, selected } = viewer
    const index = shown.findIndex(mark => mark.id === selected?.id)
    const next = shown[index < 0 ? 0 : index + step]
    if (next) viewer.zoomToMark(next)
    else viewer.selectMark(null), stage.fit()
  }
  const withSelected = action => viewer.selected && viewer.layers.marks && action(viewer.selected)
  const applyKind = kind => (viewer.selected ? withSelected(mark => viewer.edit(draft => draft.retype(mark, kind))) : viewer.toggleTool(kind))
  const resizeMark = factor => withSelected(mark => mark.index >= 0 && viewer.edit(draft => draft.resize(mark, factor)))
  const rejectSelected = () => withSelected(mark => viewer.reject(mark))
  const handlers = {
    arrowleft: () => viewer.open(viewer.getNeighbour(-1)),
    arrowright: () => viewer.open(viewer.getNeighbour(1)),
    arrowup: () => stepThroughMarks(-1),
    arrowdown: () => stepThroughMarks(1),
    x: event => (event.shiftKey ? viewer.reject(...viewer.visible.filter(mark => stage.contains(mark))) : rejectSelected()),
    delete: rejectSelected,
    c: () => withSelected(mark => viewer.confirm(mark)),
    1: () => applyKind(0),
    2: () => applyKind(1),
    3: () => applyKind(2),
    4: () => applyKind(3),
    f: () => viewer.toggleTool(FOVEA),
    "[": () => resizeMark(0.8),
    "]": () => resizeMark(1.25),
    z: () => viewer.undo(),
    g: event => viewer.findings.stepGrade(event.shiftKey ? -1 : 1),
    k: () => signature?.keepGrades(),
    s: event => event.timeStamp - viewer.drawnAt > SIGN_DELAY_MS && signature?.sign(),
    n: () => signature && viewer.send("skip"),
    v: () => viewer.setView(),
    m: () => viewer.toggleLayer("marks"),
    l: () => viewer.toggleLayer("landmarks"),
    b: () => viewer.toggleLayer("vessels"),
    "+": () => stage.zoomBy(1.5),
    "=": () => stage.zoomBy(1.5),
    "-": () => stage.zoomBy(1 / 1.5),
    0: () => stage.fit(),
    "?": () => viewer.getElement("help").click(),
    escape: () => ((viewer.getElement("keys").hidden = true), viewer.selectMark(null)),
  }

  bindShortcuts(handlers, signal)
  // Blur a slider after a drag, so that the arrow keys navigate again.
  viewer.root.addEventListener("pointerup", ({ target }) => target.type === "range" && setTimeout(() => target.blur()), { signal })
}
