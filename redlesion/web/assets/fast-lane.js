// Sign visits in which the machine found nothing: all photographs on one screen, one key per visit.
// The server sends the next visits in advance, so the screen advances without waiting for it.
import { ActionQueue } from "./action-queue.js"
import { createChip, createElement, ignoreDoubleClick, mount, setPressed } from "./dom.js"
import { DownloadCache } from "./download-cache.js"
import { toRows } from "./draft.js"
import { drawShapes } from "./marks.js"
import { bindShortcuts, SIGN_DELAY_MS } from "./shortcuts.js"
import { Picture, Stage, Viewport } from "./stage.js"

class FastLane {
  constructor(root, { data, setStateValue }, signal) {
    Object.assign(this, { root, signal, view: "colour", finished: new Set(), tiles: [] })
    this.actionQueue = new ActionQueue(this.getElement("lane"), data.revision, actions => setStateValue("actions", actions), signal)
    this.downloads = new DownloadCache(signal, () => this.refresh())
    this.viewButtons = [...root.querySelectorAll("#views button")]
    for (const button of this.viewButtons) button.onclick = () => this.setView(button.value)
    const handlers = { sign: event => this.sign(event), skip: () => this.finish("skip_visit"), "open-case": () => this.openCase(this.visit) }
    for (const [id, handler] of Object.entries(handlers)) this.getElement(id).onclick = ignoreDoubleClick(handler)
    this.getElement("previous").onclick = () => this.openCase(this.data.previous)
    const numberKeys = Array.from({ length: 9 }, (_, index) => [index + 1, () => this.toggleTile(this.tiles[index])])
    bindShortcuts(
      {
        s: handlers.sign,
        n: handlers.skip,
        o: handlers["open-case"],
        v: () => this.setView(this.viewButtons[(this.viewButtons.findIndex(({ value }) => value === this.view) + 1) % 3].value),
        escape: () => this.toggleTile(null),
        ...Object.fromEntries(numberKeys),
      },
      signal,
    )
  }

  getElement(id) {
    return this.root.querySelector(`#${id}`)
  }

  update(data) {
    if (data.revision < this.data?.revision) return
    this.data = data
    this.actionQueue.acknowledge(data.revision)
    this.refresh()
  }

  /** Whether every photograph of the current visit has been drawn. */
  get isDrawn() {
    return Boolean(this.visit) && this.tiles.every(tile => tile.isDrawn)
  }

  sign(event) {
    if (this.isDrawn && event.timeStamp - this.drawnAt > SIGN_DELAY_MS) this.finish("sign_visit")
  }

  finish(action) {
    if (!this.visit) return
    this.finished.add(this.visit.id)
    this.actionQueue.send(action, { visit: this.visit.id, seen: this.tiles.filter(tile => tile.isDrawn).map(tile => tile.photograph.id) })
    this.refresh()
  }

  openCase(visit) {
    if (visit) this.actionQueue.send("open_case", { visit: visit.id })
  }

  setView(view) {
    this.view = view
    this.refresh()
  }

  /** Enlarge `target` to the whole area, or return to the grid if it is enlarged already or is null. */
  toggleTile(target) {
    for (const tile of this.tiles) {
      tile.stage.host.classList.toggle("enlarged", tile === target && !tile.stage.host.matches(".enlarged"))
      tile.stage.fit()
    }
  }

  createTile(photograph, index, signal) {
    const label = createElement("span", { className: "corner" })
    const host = createElement("div", { className: "stage", role: "img", "aria-label": photograph.title }, label)
    const tile = { photograph, label, title: `${photograph.title} (key ${index + 1})`, isDrawn: false }
    const doubtful = toRows(photograph.doubtful)
    tile.stage = new Stage(host, signal, {
      paint: context => {
        if (!tile.stage.drawPicture(context, tile.picture, photograph) || tile.isDrawn) return
        tile.isDrawn = true
        this.drawnAt = performance.now()
        this.showStatus()
      },
      annotate: context => tile.picture.preview && drawShapes(context, tile.stage, doubtful, this.data.kinds, { dash: [3, 3], width: 1 }),
      onMove: () => (host.dataset.zoom = tile.stage.viewport.zoom.toFixed(1)),
      onClick: (x, y, clicks) => clicks === 1 && this.toggleTile(tile),
    })
    tile.stage.viewport = new Viewport(photograph)
    return tile
  }

  /** Replace the tiles and the side panel. `visit` is undefined while the next one is on its way. */
  showVisit(visit) {
    this.visit = visit
    this.tileController?.abort()
    this.tileController = new AbortController()
    const signal = AbortSignal.any([this.signal, this.tileController.signal])
    this.tiles = visit?.photographs.map((photograph, index) => this.createTile(photograph, index, signal)) ?? []
    this.getElement("tiles").style.setProperty("--rows", Math.max(Math.round(Math.sqrt(this.tiles.length)), 1))
    this.getElement("tiles").replaceChildren(...this.tiles.map(tile => tile.stage.host))
    this.getElement("patient").textContent = visit?.name ?? ""
    this.getElement("identity").textContent = visit?.identity ?? ""
    this.getElement("summary").style.visibility = visit ? "" : "hidden"
    const facts = visit?.facts.flatMap(([label, text]) => [createElement("dt", {}, label), createElement("dd", {}, text)])
    this.getElement("facts").replaceChildren(...(facts ?? []))
    this.getElement("plan").replaceChildren(...(visit ? [createChip(visit.plan), " ", visit.plan.due] : []))
  }

  refresh() {
    if (this.signal.aborted) return
    const visits = this.data.visits.filter(({ id }) => !this.finished.has(id))
    if (visits[0]?.id !== this.visit?.id) this.showVisit(visits[0])
    for (const tile of this.tiles) {
      const picture = this.downloads.get(Picture, tile.photograph, this.view)
      const bitmap = picture.full ?? picture.preview
      const needsRedraw = picture !== tile.picture || bitmap !== tile.bitmap
      Object.assign(tile, { picture, bitmap })
      tile.label.textContent = picture.error ?? tile.title
      tile.stage.viewport.cropToField(picture.field)
      if (needsRedraw) tile.stage.draw()
    }
    const photographs = visits.flatMap(visit => visit.photographs)
    if (this.tiles.every(tile => tile.bitmap)) photographs.forEach(photograph => this.downloads.get(Picture, photograph, this.view))
    this.downloads.retainOnly(photographs)
    this.viewButtons.forEach(button => setPressed(button, button.value === this.view))
    this.showStatus()
  }

  showStatus() {
    const { progress, previous, refusal, signer } = this.data
    this.getElement("lane").dataset.shown = this.isDrawn ? this.visit.id : ""
    this.getElement("progress").textContent = progress
    this.getElement("previous").hidden = !previous
    this.getElement("previous").textContent = previous?.text ?? ""
    this.getElement("refusal").textContent = refusal
    this.getElement("sign").disabled = !this.isDrawn
    this.getElement("blocker").textContent = this.isDrawn ? signer : "Loading the photographs…"
  }
}

export default mount(FastLane)
