// Two photographs of one eye side by side. If aligned, they share one viewport and coordinate system.
import { createElement, mount, setPressed } from "./dom.js"
import { toRows } from "./draft.js"
import { createGlyph, drawOutlines, drawShapes } from "./marks.js"
import { Viewport, Picture, Stage } from "./stage.js"

class Compare {
  constructor(root, { data }, signal) {
    Object.assign(this, { root, data, signal, view: "colour", pictures: new Map() })
    this.layers = data.layers.map(layer => ({ ...layer, marks: toRows(layer.marks), isVisible: true }))
    const shared = data.matrix && new Viewport(data.photographs[1])
    this.stages = [...root.querySelectorAll(".stage")].map((host, side) => {
      const stage = new Stage(host, signal, {
        paint: context => this.paint(context, side),
        annotate: context => this.annotate(context, side),
        onMove: () => shared && this.stages[1 - side].draw(),
      })
      stage.viewport = shared || new Viewport(data.photographs[side])
      return stage
    })
    for (const button of root.querySelectorAll("#views button")) {
      button.onclick = () => ((this.view = button.value), this.update())
    }
    for (const layer of this.layers) {
      const sample = createGlyph({ shape: "circle", colour: layer.style.colour }, layer.style)
      const onclick = () => ((layer.isVisible = !layer.isVisible), this.update())
      layer.button = createElement("button", { onclick }, sample, `${layer.label} (${layer.marks.length})`)
      root.querySelector("#layers").append(layer.button)
    }
    root.querySelector("#fit").onclick = () => this.stages.forEach(stage => stage.fit())
  }

  getPicture(side) {
    const url = `${this.data.photographs[side].url}/${this.view}`
    if (!this.pictures.has(url)) this.pictures.set(url, new Picture(url, this.signal, () => this.update()))
    return this.pictures.get(url)
  }

  paint(context, side) {
    if (side === 0 && this.data.matrix) {
      const [[a, c, e], [b, d, f]] = this.data.matrix
      context.transform(a, b, c, d, e, f)
    }
    const stage = this.stages[side]
    stage.host.dataset.shown = stage.drawPicture(context, this.getPicture(side), this.data.photographs[side])
  }

  annotate(context, side) {
    for (const { isVisible, sides, marks, style } of this.layers) {
      const draw = style.dash ? drawShapes : drawOutlines
      if (isVisible && sides.includes(side)) draw(context, this.stages[side], marks, this.data.kinds, style)
    }
  }

  update() {
    this.root.querySelectorAll("#views button").forEach(button => setPressed(button, button.value === this.view))
    this.layers.forEach(layer => setPressed(layer.button, layer.isVisible))
    for (const side of this.data.matrix ? [1] : [0, 1]) this.stages[side].viewport.cropToField(this.getPicture(side).field)
    this.stages.forEach((stage, side) => {
      stage.host.querySelector(".corner").textContent = this.getPicture(side).error ?? this.data.photographs[side].title
      stage.draw()
    })
  }
}

export default mount(Compare)
