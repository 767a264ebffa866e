// Draw marks and landmarks. Lines stay outside the lesion, and have a dark border for contrast.
import { createElement } from "./dom.js"

const SHAPE_GAP = 3 // screen pixels between a lesion's box and its shape
const OUTLINE_GAP = 1.3 // screen pixels between a lesion and its outline
const MIN_TRACED_RADIUS = 3 // screen pixels; a smaller lesion has no visible contour, and gets its kind's shape
const BORDER_COLOUR = "#0005"
const POLYGONS = { square: [4, Math.PI / 4], diamond: [4, 0], hexagon: [6, 0] } // vertex count, first angle
export const MUTED_COLOUR = "#aab4c0"

/** The radius inside a mark's shape, in screen pixels. A mark has `x`, `y` and `radius`. */
export const getScreenRadius = (mark, scale) => Math.max(mark.radius * scale + SHAPE_GAP, 4.5)

/** A path of the named shape whose inscribed circle has `radius`. */
function createShapePath(shape, x, y, radius) {
  if (shape === "cross") {
    const [near, far] = [radius / 2, 1.2 * radius]
    return new Path2D(`M${x - far} ${y}H${x - near}M${x + near} ${y}H${x + far}M${x} ${y - far}V${y - near}M${x} ${y + near}V${y + far}`)
  }
  if (shape === "circle") {
    const path = new Path2D()
    path.arc(x, y, radius, 0, 2 * Math.PI)
    return path
  }
  const [count, firstAngle] = POLYGONS[shape]
  const distance = radius / Math.cos(Math.PI / count)
  const angles = Array.from({ length: count }, (_, index) => firstAngle + (2 * Math.PI * index) / count)
  return createPolygonPath(angles.map(angle => [x + distance * Math.cos(angle), y + distance * Math.sin(angle)]))
}

function createPolygonPath(vertices) {
  const path = new Path2D()
  for (const vertex of vertices) path.lineTo(...vertex)
  path.closePath()
  return path
}

function strokePath(context, path, { colour, width = 1.4, dash = [] }) {
  context.setLineDash(dash)
  for (const [style, extra] of [[BORDER_COLOUR, 1.4], [colour, 0]]) {
    context.strokeStyle = style
    context.lineWidth = width + extra
    context.stroke(path)
  }
}

/** The marks that overlap the viewport, each with its screen `position`. */
function cullMarks(stage, marks) {
  const scale = stage.scale
  return marks.flatMap(mark => {
    const [x, y] = stage.toScreen(mark.x, mark.y, scale)
    const margin = 2 * getScreenRadius(mark, scale) + 10
    return x < -margin || y < -margin || x > stage.width + margin || y > stage.height + margin ? [] : { mark, position: [x, y] }
  })
}

/** Draw each mark as its kind's shape. `style` may set `colour`, `width`, `dash` and `margin`. */
export function drawShapes(context, stage, marks, kinds, style = {}) {
  for (const { mark, position } of cullMarks(stage, marks)) {
    const { shape, colour } = kinds[mark.kind]
    const radius = getScreenRadius(mark, stage.scale) + (style.margin ?? 0)
    strokePath(context, createShapePath(shape, ...position, radius), { colour, ...style })
  }
}

/**
 * Draw a thin line around the marks of each kind. Marks that touch on the screen share one line:
 * every contour is stroked wide, and then erased up to the gap.
 * `style` may set `colour` and `width`; `getOutline(mark)` returns its `[x, y]` vertices, if it has any.
 */
export function drawOutlines(context, stage, marks, kinds, { getOutline = () => null, colour, width = 1.1 } = {}) {
  const scale = stage.scale
  const visible = cullMarks(stage, marks)
  context.save()
  context.setLineDash([])
  context.lineJoin = "round"
  // The largest kinds come first, so that erasing inside one cannot remove a small mark that it encloses.
  for (const kind of kinds.toSorted((a, b) => b.radius - a.radius)) {
    // One path per mark: browsers stroke a single large path very slowly.
    const paths = visible
      .filter(({ mark }) => kinds[mark.kind] === kind)
      .map(({ mark, position }) => {
        const vertices = mark.radius * scale >= MIN_TRACED_RADIUS && getOutline(mark)
        if (vertices) return createPolygonPath(vertices.map(([x, y]) => stage.toScreen(x, y, scale)))
        return createShapePath(kind.shape, ...position, Math.max(mark.radius * scale, 1))
      })
    const strokeAll = (operation, strokeStyle, offset) => {
      Object.assign(context, { globalCompositeOperation: operation, strokeStyle, lineWidth: 2 * offset })
      for (const path of paths) context.stroke(path)
    }
    strokeAll("source-over", BORDER_COLOUR, OUTLINE_GAP + width + 0.5)
    strokeAll("source-over", colour ?? kind.colour, OUTLINE_GAP + width)
    strokeAll("destination-out", "#000", OUTLINE_GAP)
    for (const path of paths) context.fill(path)
  }
  context.restore()
}

/** Draw counted marks as outlines, doubtful ones dashed, and those on a camera blemish in grey. */
export function drawMarksByStatus(context, stage, marks, kinds, getOutline) {
  const withStatus = status => marks.filter(mark => mark.status === status)
  drawShapes(context, stage, withStatus("blemish"), kinds, { colour: MUTED_COLOUR, width: 1 })
  drawShapes(context, stage, withStatus("doubtful"), kinds, { dash: [3, 3], width: 1 })
  drawOutlines(context, stage, withStatus(undefined), kinds, { getOutline })
}

function drawCircle(context, stage, centre, radius, style) {
  strokePath(context, createShapePath("circle", ...stage.toScreen(centre.x, centre.y), radius * stage.scale), style)
}

/** Draw the disc, the fovea, and a dotted circle one disc diameter from the fovea. */
export function drawLandmarks(context, stage, disc, fovea) {
  const style = { colour: "#fffb", width: 1 }
  if (disc) drawCircle(context, stage, disc, disc.radius, style)
  if (!fovea) return
  if (disc) drawCircle(context, stage, fovea, 2 * disc.radius, { ...style, dash: [3, 6] })
  strokePath(context, createShapePath("cross", ...stage.toScreen(fovea.x, fovea.y), 10), style)
}

/** Draw a circle for each `{x, y, radius, label}` region. Each label is written once. */
export function drawRegions(context, stage, regions) {
  const labelled = new Set()
  for (const region of regions) {
    const [x, top] = stage.toScreen(region.x, region.y - region.radius)
    drawCircle(context, stage, region, region.radius, { colour: "#fff", width: 1.6 })
    Object.assign(context, { font: "600 12px sans-serif", lineWidth: 3, textAlign: "center", fillStyle: "#fff", strokeStyle: "#000a" })
    const halfWidth = context.measureText(region.label).width / 2 + 4
    if (!stage.contains(region) || labelled.has(region.label)) continue
    labelled.add(region.label)
    const position = [Math.min(Math.max(x, halfWidth), stage.width - halfWidth), Math.max(top - 7, 16)]
    context.strokeText(region.label, ...position)
    context.fillText(region.label, ...position)
  }
}

/** Create a small canvas with a kind's shape, for legends and buttons. */
export function createGlyph({ shape, colour }, style = {}) {
  const canvas = createElement("canvas", { className: "glyph", width: 48, height: 48 })
  const context = canvas.getContext("2d")
  context.scale(3, 3)
  strokePath(context, createShapePath(shape, 8, 8, shape === "diamond" ? 4.4 : 5.2), { colour, width: 1.6, ...style })
  return canvas
}

export function describeMark({ kind, score, status, rejected }, kinds) {
  const source = score === undefined ? "marked by a reader" : `score ${score.toFixed(2)}`
  const doubt = rejected ? "rejected" : { doubtful: "doubtful, not counted", blemish: "on a camera blemish, not counted" }[status]
  return [kinds[kind].label, source, doubt].filter(Boolean).join(", ")
}
