// Enlarged crops of the marks, by descending score.
import { createElement, ignoreDoubleClick, setPressed } from "./dom.js"
import { describeMark, createGlyph } from "./marks.js"

const CROP_SIZE = 132 // canvas pixels: twice the displayed size, for high-density screens
const BATCH_SIZE = 16 // crops appended when the strip is scrolled near its end

export class CropStrip {
  constructor(host, { onSelect, onReject }) {
    Object.assign(this, { host, onSelect, onReject, crops: new Map(), limit: BATCH_SIZE })
    host.onscroll = () => {
      if (host.scrollHeight - host.scrollTop > 2 * host.clientHeight || this.limit >= this.shown.marks.length) return
      this.limit += BATCH_SIZE
      this.show(this.shown)
    }
  }

  show(shown) {
    const { marks, selected, bitmap, photograph } = shown
    if (photograph.id !== this.shown?.photograph.id) [this.limit, this.host.scrollTop] = [BATCH_SIZE, 0]
    if (bitmap !== this.shown?.bitmap) this.crops.clear()
    const moved = selected?.id !== this.shown?.selected?.id
    this.shown = shown
    const selectedIndex = marks.findIndex(mark => mark.id === selected?.id)
    this.limit = Math.max(this.limit, selectedIndex + 2)

    const crops = bitmap ? marks.slice(0, this.limit).map(mark => this.getCrop(mark)) : []
    crops.forEach((crop, index) => setPressed(crop.firstChild, index === selectedIndex))
    const scrolled = this.host.scrollTop
    this.host.replaceChildren(...crops)
    this.host.scrollTop = scrolled
    if (!marks.length) this.host.append(createElement("p", { className: "quiet" }, "No marks"))
    if (moved) crops[selectedIndex]?.scrollIntoView({ block: "nearest" })
  }

  getCrop(mark) {
    const key = JSON.stringify(mark)
    if (!this.crops.has(key)) this.crops.set(key, this.buildCrop(mark))
    return this.crops.get(key)
  }

  buildCrop(mark) {
    const { bitmap, photograph, kinds } = this.shown
    const half = Math.max(1.7 * mark.radius, 0.018 * photograph.field)
    const source = [mark.x - half, mark.y - half, 2 * half, 2 * half]
    const canvas = createElement("canvas", { width: CROP_SIZE, height: CROP_SIZE })
    canvas.getContext("2d").drawImage(bitmap, ...source.map(v => (v * bitmap.width) / photograph.width), 0, 0, CROP_SIZE, CROP_SIZE)

    const title = describeMark(mark, kinds)
    const label = mark.status ?? mark.score?.toFixed(2) ?? "reader"
    const caption = createElement("span", {}, createGlyph(kinds[mark.kind]), label)
    const reject = { className: "reject", title: `Reject: ${title}`, onclick: ignoreDoubleClick(() => this.onReject(mark)) }
    return createElement(
      "div",
      { className: "crop" },
      createElement("button", { title, onclick: () => this.onSelect(mark) }, canvas, caption),
      photograph.editable && createElement("button", { ...reject, "aria-label": reject.title }, "×"),
    )
  }
}
