// Another detector's marks for one photograph, polled until the server has computed them.
import { fetchOrThrow } from "./dom.js"
import { toRows } from "./draft.js"

const POLL_INTERVAL_MS = 400 // between two progress requests

export class Opinion {
  constructor(url, signal, onChange) {
    Object.assign(this, { marks: [], status: "Starting…" })
    this.poll(url, signal, onChange)
  }

  async poll(url, signal, onChange) {
    for (let done = false; !done; ) {
      try {
        const body = await (await fetchOrThrow(url, signal)).json()
        done = Boolean(body.marks)
        if (done) this.marks = toRows(body.marks)
        this.status = done
          ? `${this.marks.length} dashed marks. The grade stands.`
          : `${body.text} ${Math.round(100 * body.fraction)}%`
      } catch (error) {
        done = true
        this.status = error.message
      }
      if (signal.aborted) return
      onChange()
      if (!done) await new Promise(resolve => setTimeout(resolve, POLL_INTERVAL_MS))
    }
  }
}
