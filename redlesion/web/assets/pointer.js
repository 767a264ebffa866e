// Click and drag handlers for the viewer's photograph.
import { getScreenRadius } from "./marks.js"
import { FOVEA } from "./toolbar.js"

const DRAG_RADIUS = 12 // radius in screen pixels within which the fovea can be dragged

/** Create the stage's handlers. Their coordinates are the photograph's pixels. */
export function createPointerHandlers(viewer) {
  const isOnRetina = (x, y) => viewer.picture.contains(x / viewer.photograph.width, y / viewer.photograph.height)
  const getScreenDistance = (point, x, y) => Math.hypot(point.x - x, point.y - y) * viewer.stage.scale

  function applyTool(x, y) {
    const { tool } = viewer
    if (!isOnRetina(x, y)) {
      viewer.hint = "That is outside the retina."
      return viewer.refresh()
    }
    if (tool !== FOVEA) return viewer.edit(draft => draft.add(tool, x, y, viewer.data.kinds[tool].radius))
    viewer.tool = null
    viewer.edit(draft => (draft.saveUndoStep(), draft.moveFovea(x, y)))
  }

  return {
    onClick(x, y, clicks) {
      if (clicks > 1) return viewer.tool === null && viewer.stage.zoomBy(2, ...viewer.stage.toScreen(x, y))
      if (viewer.tool !== null) return applyTool(x, y)
      const near = [...viewer.shown, ...viewer.rejected].filter(mark => getScreenDistance(mark, x, y) <= getScreenRadius(mark, viewer.stage.scale) + 4)
      viewer.selectMark(viewer.layers.marks ? near.sort((a, b) => getScreenDistance(a, x, y) - getScreenDistance(b, x, y))[0] : null)
    },

    /** Return the drag handler for this point, or null to pan. */
    getDragHandler(x, y) {
      const { draft, layers, photograph } = viewer
      if (!photograph.editable || !layers.landmarks || !draft.fovea || getScreenDistance(draft.fovea, x, y) > DRAG_RADIUS) return null
      let moved = false
      return (x, y) => {
        if (viewer.draft !== draft || !isOnRetina(x, y)) return
        if (!moved) draft.saveUndoStep()
        moved = true
        viewer.edit(() => draft.moveFovea(x, y))
      }
    },
  }
}
