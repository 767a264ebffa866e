// The context menu of the selected mark.
import { createElement, ignoreDoubleClick } from "./dom.js"
import { describeMark, createGlyph, getScreenRadius } from "./marks.js"

export function showMenu(menu, viewer) {
  const { selected, stage, data } = viewer
  menu.hidden = !selected || !viewer.layers.marks
  if (menu.hidden) return

  const renderKey = JSON.stringify(selected)
  if (menu.renderKey !== renderKey) {
    menu.renderKey = renderKey
    const createButton = (title, content, change, properties = {}) =>
      createElement("button", { title, "aria-label": title, onclick: change, ...properties }, content)
    const makeEditHandler = change => () => viewer.edit(draft => change(draft, viewer.selected))
    const verb = selected.rejected ? "Restore" : "Reject"
    const actions = [
      createButton(`${verb} (X)`, verb, ignoreDoubleClick(() => viewer.reject(viewer.selected))),
      selected.status && createButton("Confirm (C)", "Confirm", ignoreDoubleClick(() => viewer.confirm(viewer.selected))),
      ...data.kinds.map((kind, index) =>
        createButton(`Make it: ${kind.label.toLowerCase()} (${index + 1})`, createGlyph(kind), makeEditHandler((draft, mark) => draft.retype(mark, index)), {
          "aria-pressed": index === selected.kind,
        }),
      ),
    ]
    if (selected.index !== undefined) {
      actions.push(
        createButton("Smaller ([)", "−", makeEditHandler((draft, mark) => draft.resize(mark, 0.8))),
        createButton("Larger (])", "+", makeEditHandler((draft, mark) => draft.resize(mark, 1.25))),
      )
    }
    menu.replaceChildren(createElement("p", {}, describeMark(selected, data.kinds)))
    if (viewer.photograph.editable) menu.append(createElement("div", { className: "group" }, ...actions))
  }

  const [x, y] = stage.toScreen(selected.x, selected.y)
  const gap = 1.42 * (getScreenRadius(selected, stage.scale) + 4) + 8
  const [width, height] = [menu.offsetWidth, menu.offsetHeight]
  const clamp = (value, maximum) => `${Math.max(Math.min(value, maximum - 4), 4)}px`
  menu.style.left = clamp(x - width / 2, stage.width - width)
  menu.style.top = clamp(y + gap + height < stage.height ? y + gap : y - gap - height, stage.height - height)
}
