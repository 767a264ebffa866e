// A table of plain text and chips, whose rows can be opened by mouse or keyboard.
import { createChip, createElement, mount } from "./dom.js"

/** Render a cell: text, a chip `{text, tone}`, text with secondary text `{text, detail}`, or a list of these. */
function renderCell(cell) {
  if (Array.isArray(cell)) return cell.flatMap(each => [...renderCell(each), " "])
  if (cell?.tone) return [createChip(cell)]
  if (cell?.text === undefined) return [cell ?? ""]
  return [createElement("bdi", {}, cell.text), createElement("bdi", { className: "quiet detail" }, cell.detail)]
}

class Table {
  constructor(root, { setTriggerValue }) {
    this.table = root.querySelector("table")
    this.open = id => setTriggerValue("opened", id)
  }

  update({ label, columns, rows }) {
    const renderKey = JSON.stringify(rows)
    if (renderKey === this.renderKey) return // preserve focus and selection across a refresh
    this.renderKey = renderKey
    this.table.ariaLabel = label
    this.table.replaceChildren(
      createElement("thead", {}, createElement("tr", {}, ...columns.map(name => createElement("th", { scope: "col" }, name)))),
      createElement("tbody", {}, ...rows.map(row => this.renderRow(row))),
    )
  }

  renderRow({ id, cells }) {
    const row = createElement("tr", {}, ...cells.map(cell => createElement("td", {}, ...renderCell(cell))))
    if (id === null) return row
    row.tabIndex = 0
    row.onclick = () => this.open(id)
    row.onkeydown = event => {
      if (event.key === "Enter") this.open(id)
      const neighbour = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key]
      if (neighbour) event.preventDefault(), neighbour.focus()
    }
    return row
  }
}

export default mount(Table)
