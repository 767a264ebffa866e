// A reader's unsigned edits of one photograph. web/serialization.py derives the same marks from `state`.

const REJECTED = null

/**
 * Return the candidates that `settings` select. The server precomputes NMS for every slider position:
 * bit i of `survives` is set if the candidate is kept at `stops[i]`.
 */
export function selectCandidates(candidates, settings, stops) {
  const [small, large] = [settings.small, settings.large].map(overlap => 1 << stops.indexOf(overlap))
  return candidates.filter(
    candidate => candidate.score >= settings.theta[candidate.kind] && candidate.survives & (candidate.large ? large : small),
  )
}

/** Convert the server's columns to rows of `{id, kind, score, x, y, radius, ...}`. */
export const toRows = columns =>
  columns.kind.map((_, id) => {
    const row = { id }
    for (const name in columns) row[name] = columns[name][id]
    return row
  })

export class Draft {
  constructor(photograph, stops) {
    Object.assign(this, { photograph, stops, candidates: toRows(photograph.candidates), undoStack: [] })
  }

  /** Apply the server's confidence thresholds and, if every edit is `acknowledged`, its state. */
  applyServerState({ state, confident, macular }, acknowledged) {
    this.confident = confident // by kind: the score from which a mark counts, or null if none does
    this.macular = new Set(macular) // the ids of exudates that count from a lower score, being near the fovea
    if (acknowledged) this.state = structuredClone(state) // {settings, changed: {id: kind or null}, added, fovea}
  }

  get fovea() {
    return this.state.fovea ?? this.photograph.fovea
  }

  /** The current marks: the reader's first, then by descending score. A counted mark has no `status`. */
  get marks() {
    const { settings, changed, added } = this.state
    const readerMarks = added.map((mark, index) => ({ ...mark, id: `added ${index}`, index }))
    for (const [id, kind] of Object.entries(changed)) {
      if (kind !== REJECTED) readerMarks.push({ ...this.candidates[id], kind, score: undefined })
    }
    const machineMarks = selectCandidates(this.candidates, settings, this.stops).filter(candidate => !(candidate.id in changed))
    machineMarks.sort((a, b) => b.score - a.score)
    return readerMarks.concat(machineMarks.map(candidate => ({ ...candidate, status: this.getStatus(candidate) })))
  }

  /** The rule of domain/marks.py, applied here so that a slider needs no round trip. */
  getStatus({ id, kind, score, blemish }) {
    if (blemish) return "blemish"
    return score >= (this.confident[kind] ?? Infinity) || this.macular.has(id) ? undefined : "doubtful"
  }

  get rejected() {
    return Object.entries(this.state.changed)
      .filter(([, kind]) => kind === REJECTED)
      .map(([id]) => ({ ...this.candidates[id], rejected: true }))
  }

  setSettings(settings) {
    this.state.settings = settings
  }

  /** Push the current state on the undo stack. */
  saveUndoStep() {
    const { changed, added, fovea } = this.state
    this.undoStack.push(structuredClone({ changed, added, fovea }))
  }

  edit(change) {
    this.saveUndoStep()
    change(this.state)
  }

  moveFovea(x, y) {
    this.state.fovea = { x, y }
  }

  undo() {
    Object.assign(this.state, this.undoStack.pop())
  }

  /** Reject `marks`. A mark that is already rejected is restored. */
  reject(...marks) {
    this.edit(state => {
      state.added = state.added.filter((_, index) => !marks.some(mark => mark.index === index))
      for (const mark of marks) {
        if (mark.rejected) delete state.changed[mark.id]
        else if (mark.index === undefined) state.changed[mark.id] = REJECTED
      }
    })
  }

  /** Set a mark's kind. This confirms it, so the sliders no longer affect it. */
  retype(mark, kind) {
    this.edit(({ changed, added }) => {
      if (mark.index === undefined) changed[mark.id] = kind
      else added[mark.index].kind = kind
    })
  }

  /** Add a mark of radius `fraction` × the field diameter, unless one of that kind is already there. */
  add(kind, x, y, fraction) {
    const radius = Math.max(fraction * this.photograph.field, 1)
    const isDuplicate = this.state.added.some(mark => mark.kind === kind && Math.hypot(mark.x - x, mark.y - y) < radius)
    if (!isDuplicate) this.edit(({ added }) => added.push({ kind, x, y, radius }))
  }

  resize(mark, factor) {
    const radius = Math.min(Math.max(mark.radius * factor, 1), this.photograph.field / 4)
    this.edit(({ added }) => (added[mark.index].radius = radius))
  }
}
