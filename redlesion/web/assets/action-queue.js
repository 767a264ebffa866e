// The queue of unacknowledged actions. web/viewer/actions.py applies them.
import { confirmBeforeUnload } from "./dom.js"

const DEBOUNCE_MS = 120 // idle time after slider or text input before the queue is sent
const TERMINAL_ACTIONS = ["sign", "skip", "open_case"]
const NAVIGATION_ACTIONS = ["open", "seen"] // losing these loses no work

/**
 * Streamlit may drop any state update but the last. Each action therefore has a sequence number and is
 * resent until the server's `revision` reaches it, so it is applied exactly once.
 * `host` is aria-busy while an action awaits its acknowledgement.
 *
 * Every update reruns the page at the browser's current address, which cancels a navigation that is
 * in flight. So only user input starts an update, and a pending one is sent before any outside click.
 */
export class ActionQueue {
  constructor(host, revision, transmit, signal) {
    Object.assign(this, { host, number: revision, transmit, actions: [] })
    confirmBeforeUnload(() => this.actions.some(({ name }) => !NAVIGATION_ACTIONS.includes(name)), signal)
    const flushOnOutsideClick = event => this.timer && !event.composedPath().includes(host) && this.flush()
    document.addEventListener("pointerdown", flushOnOutsideClick, { signal, capture: true })
    signal.addEventListener("abort", () => clearTimeout(this.timer))
  }

  get isBusy() {
    return this.actions.some(({ deferred }) => !deferred)
  }

  /** Whether an action with one of `names` is unacknowledged. Its input then keeps the local value. */
  has(...names) {
    return this.actions.some(({ name }) => names.includes(name))
  }

  get hasTerminalAction() {
    return this.has(...TERMINAL_ACTIONS)
  }

  send(name, details = {}) {
    if (this.hasTerminalAction && TERMINAL_ACTIONS.includes(name)) return
    this.enqueue(name, details)
    this.flush()
  }

  /** Queue an action after a debounce. It replaces the previous one with the same name and subject. */
  enqueue(name, details) {
    const last = this.actions.at(-1)
    const getSubject = ({ visit, photograph, eye, field }) => JSON.stringify([visit, photograph, eye, field])
    if (last?.name === name && getSubject(last.details) === getSubject(details)) this.actions.pop()
    this.actions.push({ number: ++this.number, name, details: structuredClone(details) })
    this.host.ariaBusy = true
    clearTimeout(this.timer)
    this.timer = setTimeout(() => this.flush(), DEBOUNCE_MS)
  }

  /** Queue an action that is sent only together with the next one. */
  defer(name, details) {
    this.actions.push({ number: ++this.number, name, details, deferred: true })
  }

  /** Send the queue. Nothing is sent after a terminal action, because the page may be navigating away. */
  flush() {
    this.timer = clearTimeout(this.timer)
    if (!this.isBusy || this.isBlocked) return
    this.isBlocked = this.hasTerminalAction
    this.transmit([...this.actions])
  }

  acknowledge(revision) {
    this.actions = this.actions.filter(({ number }) => number > revision)
    this.host.ariaBusy = this.isBusy
    if (!this.isBlocked || this.hasTerminalAction) return
    this.isBlocked = false // signing was refused, so send the actions queued since
    this.flush()
  }
}
