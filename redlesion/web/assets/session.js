// The top bar's status area: the latest announcement and the signed-in user.
// It sends a heartbeat, and reloads the page when the session has ended,
// for example because another user signed in from another tab.
import { forceReload, mount } from "./dom.js"
import "./dropped_paths.js"
import "./history.js"

const HEARTBEAT_MS = 5000 // between two heartbeats
const ANNOUNCEMENT_MS = 6000 // how long an announcement is displayed

let sessionId // the id of the session for which this page was loaded

class Session {
  constructor(root, _, signal) {
    this.root = root
    for (const type of ["pointerdown", "pointermove", "keydown", "wheel"]) {
      document.addEventListener(type, () => (this.active = true), { signal, capture: true, passive: true })
    }
    document.addEventListener("visibilitychange", () => this.sendHeartbeat(), { signal })
    window.addEventListener("focus", () => this.sendHeartbeat(), { signal })
    const timer = setInterval(() => this.sendHeartbeat(), HEARTBEAT_MS)
    signal.addEventListener("abort", () => clearInterval(timer))
  }

  async sendHeartbeat() {
    const method = this.active ? "POST" : "GET"
    const url = sessionId ? `/session?id=${sessionId}` : "/session"
    this.active = false
    const response = await fetch(url, { method }).catch(() => null) // the server may be restarting
    if (response?.status === 401) forceReload()
  }

  update({ session, user, demo, news, ended }) {
    sessionId ??= session
    if (ended || session !== sessionId) this.sendHeartbeat()
    if (news) {
      const label = this.root.querySelector("#news")
      label.textContent = news
      clearTimeout(this.announcementTimer)
      this.announcementTimer = setTimeout(() => (label.textContent = ""), ANNOUNCEMENT_MS)
    }
    this.root.querySelector("form").hidden = !user
    this.root.querySelector("#user").textContent = user
    this.root.querySelector("#demo").hidden = !demo
    this.root.querySelector("#demo").textContent = demo
  }
}

export default mount(Session)
