// A pannable, zoomable photograph, with a second canvas for overlays.
import { createElement, fetchOrThrow } from "./dom.js"

const MAX_ZOOM = 24
const DRAG_THRESHOLD = 4 // screen pixels of movement from which a click is a drag

/** One view of a photograph: a preview, and the full resolution loaded on demand. */
export class Picture {
  constructor(url, signal, onChange) {
    Object.assign(this, { url, signal, onChange, preview: null, full: null, error: null })
    if (url) this.load("preview")
    signal.addEventListener("abort", () => [this.preview, this.full].forEach(bitmap => bitmap?.close()))
  }

  async load(size) {
    try {
      const response = await fetchOrThrow(`${this.url}?size=${size}`, this.signal)
      this.field ??= JSON.parse(response.headers.get("X-Field"))
      this[size] = await createImageBitmap(await response.blob())
    } catch (error) {
      this.error = error.message
    }
    if (!this.signal.aborted) this.onChange()
  }

  /** Whether a point is inside the field's convex outline. Coordinates are fractions of width and height. */
  contains(x, y) {
    const sides = this.field?.map(([x0, y0], corner) => {
      const [x1, y1] = this.field.at(corner - 1)
      return (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)
    })
    return Boolean(sides?.every(side => side >= 0) || sides?.every(side => side <= 0))
  }

  /** Return the best loaded bitmap for a display `width` in device pixels. */
  getBitmap(width) {
    if (!this.preview || width <= this.preview.width) return this.preview
    this.loadingFull ??= this.load("full")
    return this.full ?? this.preview
  }
}

/** The centre of a stage in the photograph's pixels, and its zoom, where 1 fits the field. */
export class Viewport {
  constructor({ width, height }) {
    Object.assign(this, { width, height, box: [0, 0, width, height] })
    this.fit()
  }

  /** Crop to the `field` outline (fractions of width and height), which excludes the black margins. */
  cropToField(field) {
    if (!field || this.framed) return
    this.framed = true
    const [xs, ys] = [field.map(([x]) => x * this.width), field.map(([, y]) => y * this.height)]
    this.box = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]
    this.fit()
  }

  fit() {
    const [left, top, right, bottom] = this.box
    Object.assign(this, { x: (left + right) / 2, y: (top + bottom) / 2, zoom: 1 })
  }
}

export class Stage {
  /**
   * `paint(context)` draws images in the photograph's pixels; `annotate(context)` draws in screen pixels.
   * `onClick(x, y, clicks)` and `getDragHandler(x, y)` take the photograph's pixels. If the latter returns
   * a function, a drag calls it instead of panning.
   */
  constructor(host, signal, { paint, annotate, onMove, onClick, getDragHandler = () => null }) {
    onClick ??= (x, y, clicks) => clicks > 1 && this.zoomBy(2, ...this.toScreen(x, y))
    Object.assign(this, { host, signal, paint, annotate, onMove, getDragHandler, viewport: null })
    this.canvases = [createElement("canvas"), createElement("canvas")]
    host.prepend(...this.canvases)
    const observer = new ResizeObserver(() => this.resize())
    observer.observe(host)
    signal.addEventListener("abort", () => observer.disconnect())

    const overlay = this.canvases[1]
    const getPoint = event => this.toPhotograph(event.offsetX, event.offsetY)
    overlay.onpointerdown = event => this.startDrag(event)
    overlay.onmousemove = event => overlay.classList.toggle("handle", Boolean(this.getDragHandler(...getPoint(event))))
    overlay.onclick = event => this.dragged || onClick(...getPoint(event), event.detail)
    overlay.onwheel = event => {
      event.preventDefault()
      const pixels = event.deltaMode ? event.deltaY * 30 : event.deltaY
      this.zoomBy(Math.exp(-pixels / 400), event.offsetX, event.offsetY)
    }
  }

  /** Screen pixels per photograph pixel. */
  get scale() {
    const [left, top, right, bottom] = this.viewport.box
    return 0.97 * this.viewport.zoom * Math.min(this.width / (right - left), this.height / (bottom - top))
  }

  toScreen(x, y, scale = this.scale) {
    return [(x - this.viewport.x) * scale + this.width / 2, (y - this.viewport.y) * scale + this.height / 2]
  }

  toPhotograph(x, y) {
    return [(x - this.width / 2) / this.scale + this.viewport.x, (y - this.height / 2) / this.scale + this.viewport.y]
  }

  /** Whether a point of the photograph is in the viewport. */
  contains(point) {
    const [x, y] = this.toScreen(point.x, point.y)
    return x >= 0 && y >= 0 && x <= this.width && y <= this.height
  }

  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const before = this.toPhotograph(x, y)
    this.viewport.zoom = Math.min(Math.max(this.viewport.zoom * factor, 0.5), MAX_ZOOM)
    const after = this.toPhotograph(x, y)
    this.centreOn(this.viewport.x + before[0] - after[0], this.viewport.y + before[1] - after[1])
  }

  centreOn(x, y) {
    this.viewport.x = Math.min(Math.max(x, 0), this.viewport.width)
    this.viewport.y = Math.min(Math.max(y, 0), this.viewport.height)
    this.draw()
    this.onMove()
  }

  fit() {
    this.viewport.fit()
    this.centreOn(this.viewport.x, this.viewport.y)
  }

  startDrag(down) {
    if (down.button !== 0) return
    const overlay = this.canvases[1]
    const { x, y } = this.viewport
    const handle = this.getDragHandler(...this.toPhotograph(down.offsetX, down.offsetY))
    this.dragged = false
    overlay.setPointerCapture(down.pointerId)
    overlay.onpointermove = move => {
      const [deltaX, deltaY] = [move.clientX - down.clientX, move.clientY - down.clientY]
      this.dragged ||= Math.hypot(deltaX, deltaY) > DRAG_THRESHOLD
      if (!this.dragged) return
      if (handle) handle(...this.toPhotograph(move.offsetX, move.offsetY))
      else this.centreOn(x - deltaX / this.scale, y - deltaY / this.scale)
    }
    overlay.onpointerup = overlay.onpointercancel = () => (overlay.onpointermove = null)
  }

  resize() {
    this.width = this.host.clientWidth
    this.height = this.host.clientHeight
    for (const canvas of this.canvases) {
      canvas.width = Math.round(this.width * devicePixelRatio)
      canvas.height = Math.round(this.height * devicePixelRatio)
    }
    this.draw()
  }

  /** Draw `picture` at the photograph's size. Returns false if it is not loaded yet. */
  drawPicture(context, picture, { width, height }) {
    const bitmap = picture.getBitmap(width * this.scale * devicePixelRatio)
    if (bitmap) context.drawImage(bitmap, 0, 0, width, height)
    return Boolean(bitmap)
  }

  draw() {
    const context = this.getClearedContext(0)
    if (!context) return
    context.translate(...this.toScreen(0, 0))
    context.scale(this.scale, this.scale)
    context.imageSmoothingQuality = "medium"
    this.paint(context)
    this.drawMarks()
  }

  drawMarks() {
    const context = this.getClearedContext(1)
    if (context) this.annotate(context)
  }

  getClearedContext(layer) {
    if (!this.viewport || !this.width || this.signal.aborted) return null
    const context = this.canvases[layer].getContext("2d")
    context.reset()
    context.scale(devicePixelRatio, devicePixelRatio)
    return context
  }
}
