// Single-key shortcuts that stay out of the way of text inputs, dialogs and the browser's own shortcuts.

const TEXT_INPUTS = "input:not([type=range], [type=checkbox]), textarea"
const NO_REPEAT_KEYS = ["s", "n", "k"] // holding S must sign only one visit

/** An S within this time of a visit's first paint was meant for the previous visit. */
export const SIGN_DELAY_MS = 400

/** `handlers` maps a lower-case `KeyboardEvent.key` to a function of the event. */
export function bindShortcuts(handlers, signal) {
  const onKeyDown = event => {
    const key = event.key?.toLowerCase() // autofill fires an event without a key
    const target = event.composedPath()[0]
    if (document.querySelector("[role=dialog]") || event.isComposing) return
    if (target.matches(TEXT_INPUTS)) {
      // Leave the input, so that the next S signs instead of typing.
      if (key === "escape" || (key === "enter" && !event.shiftKey)) event.preventDefault(), target.blur()
      return
    }
    const isBrowserShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")
    const isSliderKey = target.matches("input[type=range]") && key.startsWith("arrow")
    // A closed <select> treats a letter as type-ahead, which would change the outcome unnoticed.
    if (target.matches("select") && !isBrowserShortcut && /^\S$/.test(key)) event.preventDefault()
    if (isBrowserShortcut || isSliderKey || !handlers[key]) return
    event.preventDefault()
    event.stopPropagation()
    if (!(event.repeat && NO_REPEAT_KEYS.includes(key))) handlers[key](event)
  }
  document.addEventListener("keydown", onKeyDown, { signal, capture: true })
}
