// The traced outlines of one photograph's candidates. Until they are loaded, marks are drawn as shapes.
import { fetchOrThrow } from "./dom.js"

export class Outlines {
  constructor(url, signal, onChange) {
    this.polygons = null // by candidate index
    this.load(url, signal, onChange)
  }

  async load(url, signal, onChange) {
    try {
      this.polygons = await (await fetchOrThrow(url, signal)).json()
    } catch {
      this.polygons = [] // the shapes still show every mark
    }
    if (!signal.aborted) onChange()
  }
}
