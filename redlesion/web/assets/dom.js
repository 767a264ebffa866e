// DOM helpers shared by the components. Text is only ever inserted as text nodes.

/** Create an element. Hyphenated `properties` (`aria-*`, `data-*`) become attributes. */
export function createElement(tag, properties = {}, ...children) {
  const node = document.createElement(tag)
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) node.setAttribute(name, value)
    else node[name] = value
  }
  node.append(...children.filter(child => child !== null && child !== undefined && child !== false))
  return node
}

/** Create a coloured label. `tone` is a class in shared.css. */
export const createChip = ({ text, tone }) => createElement("span", { className: `chip ${tone}` }, text)

export const setPressed = (button, pressed) => button.setAttribute("aria-pressed", pressed)

/** Wrap a click handler so that it ignores the second click of a double click. */
export const ignoreDoubleClick = handler => event => event.detail > 1 || handler(event)

/** Set an input's value, unless it has the focus. */
export function setUnlessFocused(field, value) {
  if (!field.matches(":focus")) field.value = value ?? ""
}

/** Render one child per item. Unchanged `items` are not rerendered, which preserves focus and selection. */
export function renderList(host, items, build) {
  const key = JSON.stringify(items)
  if (host.renderKey !== key) host.replaceChildren(...items.map(build))
  host.renderKey = key
}

/**
 * Adapt a class with `constructor(root, component, signal)` and `update(data)` to a Streamlit component.
 * Streamlit calls the result whenever the data changes; `signal` aborts on unmount.
 *
 * Streamlit also runs the cleanup of a superseded call while the component is still mounted,
 * so the cleanup checks whether `root` is still connected.
 */
export function mount(View) {
  const mounted = new WeakMap()
  return component => {
    const root = component.parentElement
    if (!mounted.has(root)) {
      const controller = new AbortController()
      mounted.set(root, { controller, view: new View(root, component, controller.signal) })
    }
    const { controller, view } = mounted.get(root)
    view.update(component.data)
    return () => root.isConnected || controller.abort()
  }
}

let forcedReload = false

/** Make the browser confirm a reload or close while `hasUnsavedWork()` is true. */
export function confirmBeforeUnload(hasUnsavedWork, signal) {
  addEventListener("beforeunload", event => !forcedReload && hasUnsavedWork() && event.preventDefault(), { signal })
}

/** Reload without a confirmation prompt, which would leave patient data on the screen. */
export function forceReload() {
  forcedReload = true
  location.reload()
}

/** Fetch `url`. An error status throws with the response body as the message. */
export async function fetchOrThrow(url, signal) {
  const response = await fetch(url, { signal })
  if (!response.ok) throw new Error(await response.text())
  return response
}
