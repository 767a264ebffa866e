// The controls around the photograph: views, layers, tools, zoom and the second opinion.
import { createElement, setPressed } from "./dom.js"
import { createGlyph } from "./marks.js"

export const FOVEA = "fovea" // the only tool that is not a lesion kind

export function bindToolbar(viewer) {
  const { kinds, detectors, vessels } = viewer.data
  const getElement = id => viewer.getElement(id)
  for (const button of viewer.getButtons("views")) button.onclick = () => viewer.setView(button.value)
  for (const button of viewer.getButtons("layers")) button.onclick = () => viewer.toggleLayer(button.value)
  const createTool = (value, title, face) =>
    createElement("button", { value, title, "aria-label": title, onclick: () => viewer.toggleTool(value) }, face)
  getElement("tools").append(
    ...kinds.map((kind, index) => createTool(index, `Add ${kind.label.toLowerCase()} (${index + 1})`, createGlyph(kind))),
    createTool(FOVEA, "Place the fovea (F), or drag its cross", createGlyph({ shape: "cross", colour: "#fff" })),
  )
  viewer.getButtons("layers").at(-1).hidden = !vessels
  getElement("detector").hidden = !detectors.length
  getElement("detector").append(...detectors.map(name => createElement("option", { value: name }, `Second opinion: ${name}`)))
  getElement("detector").onchange = () => viewer.refresh()
  getElement("brightness").oninput = ({ target }) => getElement("viewer").style.setProperty("--light", `brightness(${2 ** target.value})`)
  getElement("undo").onclick = () => viewer.undo()
  getElement("in").onclick = () => viewer.stage.zoomBy(1.5)
  getElement("out").onclick = () => viewer.stage.zoomBy(1 / 1.5)
  getElement("fit").onclick = () => viewer.stage.fit()
  getElement("help").onclick = () => getElement("keys").toggleAttribute("hidden")
}

export function showToolbar(viewer) {
  viewer.getButtons("views").forEach(button => setPressed(button, button.value === viewer.view))
  viewer.getButtons("layers").forEach(button => setPressed(button, viewer.layers[button.value]))
  viewer.getButtons("tools").forEach(button => setPressed(button, button.value === String(viewer.tool)))
  viewer.getElement("tools").hidden = !viewer.photograph.editable
  viewer.getElement("undo").hidden = !viewer.draft.undoStack.length
  viewer.getElement("stage").classList.toggle("adding", viewer.tool !== null)
  viewer.getElement("eye").textContent = viewer.photograph.title
  viewer.getElement("message").textContent = getStatusMessage(viewer)
}

function getStatusMessage({ photograph, picture, vessels, tool, layers, opinion, data, hint }) {
  if (photograph.missing) return photograph.missing
  if (picture.error) return `${picture.error} Reload the page to try again.`
  if (!picture.preview) return "Loading the photograph…"
  if (hint) return hint
  if (vessels && !vessels.preview) return vessels.error ?? "Tracing the vessels…"
  if (tool === FOVEA) return "Click the centre of the fovea. Esc to stop."
  if (tool !== null) return `Click to add: ${data.kinds[tool].label.toLowerCase()}. Esc to stop.`
  return layers.marks ? (opinion?.status ?? "") : "Marks are hidden. M shows them."
}
