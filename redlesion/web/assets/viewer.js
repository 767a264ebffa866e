// The case viewer. Marks are selected and drawn in the browser; grades and outcomes come from the server.
import { ActionQueue } from "./action-queue.js"
import { mount } from "./dom.js"
import { DownloadCache } from "./download-cache.js"
import { Draft } from "./draft.js"
import { showExplanation } from "./explanation.js"
import { EyeCards } from "./eyes.js"
import { Findings } from "./findings.js"
import { bindKeyboard } from "./keys.js"
import { Legend } from "./legend.js"
import { drawLandmarks, drawMarksByStatus, drawRegions, drawShapes, MUTED_COLOUR } from "./marks.js"
import { showMenu } from "./menu.js"
import { Opinion } from "./opinion.js"
import { Outlines } from "./outlines.js"
import { createPointerHandlers } from "./pointer.js"
import { Signature } from "./signature.js"
import { Sliders } from "./sliders.js"
import { Viewport, Picture, Stage } from "./stage.js"
import { CropStrip } from "./strip.js"
import { FOVEA, showToolbar, bindToolbar } from "./toolbar.js"

const FULL_CROPS_DELAY_MS = 700 // time on one photograph before its crops use the full resolution
const MAX_MARK_ZOOM = 5 // when stepping through the marks

const preferences = { view: "colour", landmarks: true } // persist across cases

class Viewer {
  constructor(root, { data, setStateValue }, signal) {
    Object.assign(this, { root, signal, data, view: preferences.view, hidden: new Set(), seen: new Set(data.seen) })
    this.layers = { marks: true, landmarks: preferences.landmarks, vessels: false }
    this.actionQueue = new ActionQueue(this.getElement("viewer"), data.revision, actions => setStateValue("actions", actions), signal)
    this.downloads = new DownloadCache(signal, () => this.refresh(true))
    this.drafts = data.photographs.map(photograph => new Draft(photograph, data.stops))
    this.viewports = data.photographs.map(photograph => new Viewport(photograph))
    this.stage = new Stage(this.getElement("stage"), signal, {
      paint: context => this.paint(context),
      annotate: context => this.annotate(context),
      onMove: () => this.syncWithViewport(),
      ...createPointerHandlers(this),
    })
    this.eyes = new EyeCards(this.getElement("eyes"), data, index => this.open(index))
    this.strip = new CropStrip(this.getElement("strip"), { onSelect: mark => this.zoomToMark(mark), onReject: mark => this.reject(mark) })
    this.sliders = new Sliders(root, data, settings => (this.draft.setSettings(settings), this.sendEdits()))
    this.legend = new Legend(root, data.kinds, {
      onReject: kind => this.reject(...this.visible.filter(mark => mark.kind === kind)),
      onToggle: kind => (this.hidden.delete(kind) || this.hidden.add(kind), this.refresh()),
    })
    this.findings = new Findings(this)
    this.signature = data.signature && new Signature(this) // null for an unsaved photograph
    this.getElement("viewer").classList.toggle("unsaved", !data.signature)
    if (!data.signature) this.getElement("findings").append(this.getElement("opinion"))
    bindToolbar(this)
    bindKeyboard(this, signal)
  }

  getElement(id) {
    return this.root.querySelector(`#${id}`)
  }

  getButtons(id) {
    return [...this.getElement(id).querySelectorAll("button")]
  }

  /** Apply new server data. Its drafts replace the local ones once every edit is acknowledged. */
  update(data) {
    if (data.revision < this.data.revision) return
    this.data = data
    this.actionQueue.acknowledge(data.revision)
    this.drafts.forEach((draft, index) => draft.applyServerState(data.marks[index], !this.actionQueue.has("marks")))
    if (this.draft) this.refresh()
    else this.showPhotograph(data.open)
  }

  send(name, details) {
    this.actionQueue.send(name, details)
    this.refresh()
  }

  open(index) {
    this.actionQueue.enqueue("open", { photograph: this.drafts[index].photograph.id })
    this.showPhotograph(index)
  }

  showPhotograph(index) {
    Object.assign(this, { index, draft: this.drafts[index], selected: null, tool: null, hint: null, useFullCrops: false })
    this.photograph = this.draft.photograph
    this.stage.viewport = this.viewports[index]
    clearTimeout(this.fullCropsTimer)
    this.fullCropsTimer = setTimeout(() => ((this.useFullCrops = true), this.refresh()), FULL_CROPS_DELAY_MS)
    this.refresh(true)
  }

  /** The index of the next (`step` 1) or previous (-1) photograph, skipping empty slots. */
  getNeighbour(step) {
    const count = this.drafts.length
    const indices = this.drafts.map((_, offset) => (this.index + (count + step) * (offset + 1)) % count)
    return indices.find(index => this.drafts[index].photograph.id !== null) ?? this.index
  }

  /** Draw the photograph. Nothing else marks it as seen. */
  paint(context) {
    const { photograph } = this
    const drawn = this.stage.drawPicture(context, this.picture, photograph)
    if (this.vessels) this.stage.drawPicture(context, this.vessels, photograph)
    this.getElement("viewer").dataset.shown = drawn ? photograph.id : ""
    if (!drawn && !photograph.missing) return
    this.drawnAt ??= performance.now()
    const [before, next] = [-1, 1].map(step => this.drafts[this.getNeighbour(step)].photograph)
    this.downloads.get(Picture, next, this.view)
    this.downloads.retainOnly([before, photograph, next])
    if (photograph.id === null || this.seen.has(photograph.id)) return
    this.seen.add(photograph.id)
    this.actionQueue.defer("seen", { photograph: photograph.id })
    this.refresh()
  }

  annotate(context) {
    const { stage, data, photograph } = this
    const draw = (marks, style) => drawShapes(context, stage, marks, data.kinds, style)
    if (!this.picture.preview) return
    if (this.layers.marks) {
      drawMarksByStatus(context, stage, this.shown, data.kinds, mark => this.outlines?.polygons?.[mark.id])
      draw(this.opinion?.marks.filter(mark => !this.hidden.has(mark.kind)) ?? [], { dash: [8, 4], margin: 5 })
      draw(this.rejected, { colour: MUTED_COLOUR, dash: [2, 3], width: 1 })
      if (this.selected) draw([this.selected], { colour: "#fff", width: 2, margin: 4 })
      drawRegions(context, stage, data.marks[this.index].regions)
    }
    if (this.layers.landmarks) drawLandmarks(context, stage, photograph.disc, this.draft.fovea)
  }

  /** The marks currently drawn. Only these can be rejected in bulk. */
  get visible() {
    return this.layers.marks && this.picture.preview ? this.shown : []
  }

  /** Render the current state. With `repaint`, the photograph is redrawn as well as the marks. */
  refresh(repaint = false) {
    if (this.signal.aborted) return
    const { data, draft, photograph, hidden, downloads } = this
    const photoState = data.marks[this.index]
    const marks = draft.marks
    const detector = this.getElement("detector").value
    this.shown = marks.filter(mark => !hidden.has(mark.kind))
    this.rejected = draft.rejected.filter(mark => !hidden.has(mark.kind))
    this.selected = [...this.shown, ...this.rejected].find(mark => mark.id === this.selected?.id) ?? null
    this.picture = downloads.get(Picture, photograph, this.view)
    // Outlines are requested after the photograph, so that tracing does not delay it.
    const needsOutlines = this.picture.preview && photograph.outlines && marks.length
    this.outlines = needsOutlines ? downloads.get(Outlines, photograph, photograph.outlines) : null
    this.vessels = this.layers.vessels && downloads.get(Picture, photograph, "vessels")
    this.opinion = detector && !photograph.missing ? downloads.get(Opinion, photograph, `opinion/${detector}`) : null
    this.stage.viewport.cropToField(this.picture.field)
    if (repaint) this.stage.draw()
    else this.stage.drawMarks()

    const bitmap = this.picture.getBitmap(this.useFullCrops && marks.length ? photograph.width : 0)
    this.strip.show({ marks: this.shown, selected: this.selected, bitmap, photograph, kinds: data.kinds })
    this.sliders.show(draft.state.settings, photograph.stored, photoState.froc)
    this.legend.show(marks, photograph.editable ? this.visible : [], hidden)
    this.eyes.show(data, this.index, this.seen)
    this.findings.show(data, photograph, photoState.notices)
    this.signature?.show(data.signature)
    showToolbar(this)
    this.syncWithViewport()
    showExplanation(this, photoState.explanation)
    this.getElement("viewer").dataset.outlines = this.outlines?.polygons?.length ?? ""
    this.getElement("viewer").dataset.marks = marks.length
  }

  /** Update the zoom label and the position of the selected mark's menu. */
  syncWithViewport() {
    this.getElement("fit").textContent = `${this.stage.viewport.zoom.toFixed(1)}×`
    showMenu(this.getElement("menu"), this)
  }

  sendEdits() {
    this.actionQueue.enqueue("marks", { photograph: this.photograph.id, state: this.draft.state })
    this.refresh()
  }

  edit(change) {
    if (!this.photograph.editable) return
    this.hint = null
    change(this.draft)
    this.sendEdits()
  }

  undo() {
    if (this.draft.undoStack.length) this.edit(draft => draft.undo())
  }

  reject(...marks) {
    if (marks.length) this.editAndAdvance(marks[0], draft => draft.reject(...marks))
  }

  confirm(mark) {
    if (mark.score !== undefined) this.editAndAdvance(mark, draft => draft.retype(mark, mark.kind))
  }

  /** Apply `change` to `mark` and, when stepping through the marks, zoom to the next one. */
  editAndAdvance(mark, change) {
    const index = this.shown.indexOf(mark)
    const next = this.isStepping && mark === this.selected && index >= 0 && this.shown[index + 1]
    this.selected = null
    this.edit(change)
    const updatedNext = next && this.shown.find(({ x, y, kind }) => x === next.x && y === next.y && kind === next.kind)
    if (updatedNext) this.zoomToMark(updatedNext)
  }

  selectMark(mark) {
    Object.assign(this, { selected: mark ?? null, tool: null, hint: null, isStepping: false })
    this.refresh()
  }

  zoomToMark(mark) {
    this.selectMark(mark)
    this.isStepping = true
    this.stage.viewport.zoom = Math.min(MAX_MARK_ZOOM, Math.max(this.photograph.field / mark.radius / 6, 1))
    this.stage.centreOn(mark.x, mark.y)
  }

  /** Activate or deactivate a click tool: a lesion kind's index, or `FOVEA`. */
  toggleTool(tool) {
    if (!this.photograph.editable) return
    Object.assign(this, { tool: this.tool === tool ? null : tool, selected: null, hint: null })
    this.layers[tool === FOVEA ? "landmarks" : "marks"] = true
    this.hidden.delete(tool)
    this.refresh()
  }

  /** Show the named view, or the next one. */
  setView(view) {
    const views = this.getButtons("views").map(button => button.value)
    this.view = preferences.view = view ?? views[(views.indexOf(this.view) + 1) % views.length]
    this.refresh(true)
  }

  toggleLayer(layer) {
    this.layers[layer] = !this.layers[layer] && (layer !== "vessels" || this.data.vessels)
    preferences.landmarks = this.layers.landmarks
    this.tool = null
    this.refresh(true)
  }
}

export default mount(Viewer)
