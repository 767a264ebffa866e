// The θ and NMS sliders, with the test-set figures of the current setting.
import { createElement } from "./dom.js"

const THETA_STOPS = Array.from({ length: 101 }, (_, index) => index / 100)

const sum = values => values.reduce((total, value) => total + value, 0)
const isSame = (a, b) => ["theta", "small", "large"].every(name => String(a[name]) === String(b[name]))

function formatRange(values, format) {
  const [low, high] = [Math.min(...values), Math.max(...values)].map(format)
  return low === high ? low : `${low}–${high}`
}

/**
 * A slider for one or several values. It starts at the stop nearest to their mean, which stands for the
 * `base` values exactly. From there each value moves towards the same end, in proportion, so a step down
 * never raises a value.
 */
class Slider {
  constructor(label, hint, stops, onInput) {
    this.stops = stops
    this.input = createElement("input", { type: "range", min: 0, max: stops.length - 1, "aria-label": label })
    this.input.oninput = () => onInput(this.getValuesAt(this.input.valueAsNumber))
    this.output = createElement("span")
    this.element = createElement("label", { className: "slider" }, label, createElement("small", {}, hint), this.output, this.input)
  }

  findStop(value) {
    return this.stops.findIndex(stop => stop >= value - 1e-9)
  }

  setBase(values) {
    const last = this.stops.length - 1
    const mean = Math.round(sum(values.map(value => this.findStop(value))) / values.length)
    this.base = values
    this.anchor = new Set(values).size > 1 ? Math.min(Math.max(mean, 1), last - 1) : mean
  }

  getValuesAt(position) {
    const { anchor, base, stops } = this
    if (position === anchor) return base
    const end = position < anchor ? 0 : stops.length - 1
    const round = position < anchor ? index => Math.floor(index + 1e-9) : index => Math.ceil(index - 1e-9)
    return base.map(value => {
      const start = this.findStop(value)
      return stops[round(start + ((end - start) * (position - anchor)) / (end - anchor))]
    })
  }

  /** Show `values`, as a position relative to the `stored` ones if they can be reached from there. */
  show(values, stored) {
    const isAt = position => String(this.getValuesAt(position)) === String(values)
    if (!this.base || String(values) === String(stored) || !isAt(this.input.valueAsNumber)) {
      this.setBase(stored)
      if (!this.stops.some((_, position) => isAt(position))) this.setBase(values)
      this.input.value = isAt(this.anchor) ? this.anchor : this.stops.findIndex((_, position) => isAt(position))
    }
    this.input.ariaValueText = this.output.textContent = formatRange(values, value => value.toFixed(2))
  }
}

export class Sliders {
  /** `onSet(settings)` is called on every move. */
  constructor(root, { kinds, stops }, onSet) {
    Object.assign(this, { stops, onSet, bindings: [], reset: root.querySelector("#reset") })
    this.figures = createElement("p", { id: "figures" })
    this.kindFigures = kinds.map(() => createElement("small"))
    root.querySelector("#sliders").append(
      this.createThetaSlider("Threshold θ", [...kinds.keys()], "lower shows fainter marks"),
      this.figures,
      this.createNmsSlider("NMS overlap", ["small", "large"], "higher keeps overlapping marks"),
    )
    root.querySelector("#per-kind").append(
      ...kinds.flatMap(({ label }, kind) => [this.createThetaSlider(`θ ${label.toLowerCase()}`, [kind]), this.kindFigures[kind]]),
      this.createNmsSlider("NMS small lesions", ["small"]),
      this.createNmsSlider("NMS large lesions", ["large"]),
    )
    this.reset.onclick = () => onSet(structuredClone(this.stored))
  }

  createThetaSlider(label, kinds, hint) {
    return this.createSlider(label, hint, THETA_STOPS, settings => settings.theta, kinds)
  }

  createNmsSlider(label, sizes, hint) {
    return this.createSlider(label, hint, this.stops, settings => settings, sizes)
  }

  /** The slider controls the `keys` of `getOwner(settings)`. */
  createSlider(label, hint, stops, getOwner, keys) {
    const slider = new Slider(label, hint, stops, values => {
      const settings = structuredClone(this.settings)
      keys.forEach((key, index) => (getOwner(settings)[key] = values[index]))
      this.onSet(settings)
    })
    this.bindings.push({ slider, getValues: settings => keys.map(key => getOwner(settings)[key]) })
    return slider.element
  }

  /** `froc[kind]` has `sensitivity` and `fpi` for each hundredth of θ, or is null. */
  show(settings, stored, froc) {
    Object.assign(this, { settings, stored })
    for (const { slider, getValues } of this.bindings) slider.show(getValues(settings), getValues(stored))
    this.reset.hidden = isSame(settings, stored)
    const points = froc.map((curve, kind) => {
      const index = Math.round(100 * settings.theta[kind])
      return curve && { sensitivity: curve.sensitivity[index], fpi: curve.fpi[index] }
    })
    this.figures.textContent = describeFigures(points.filter(Boolean))
    points.forEach((point, kind) => (this.kindFigures[kind].textContent = describeFigures(point ? [point] : [])))
  }
}

function describeFigures(points) {
  if (!points.length) return ""
  const percent = formatRange(points.map(point => point.sensitivity), value => Math.round(100 * value))
  const falseMarks = sum(points.map(point => point.fpi))
  const count = falseMarks.toFixed(falseMarks < 9.95 ? 1 : 0)
  return `On test photographs, this setting finds ${percent}% of lesions, with ${count} false marks per photograph.`
}
