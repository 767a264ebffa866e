// `st.switch_page` pushes two history entries: the new query on the old path, and then the new path.
// Back would stop at the first, such as /case?patient=3, which is no view. So the second replaces it.

const pushState = history.pushState.bind(history)
let isProvisional = false // whether the current entry changed only the query, with no user input since

for (const type of ["pointerdown", "keydown", "click", "popstate"]) {
  addEventListener(type, () => (isProvisional = false), { capture: true })
}

history.pushState = (state, unused, url) => {
  const { pathname, search } = new URL(url, location.href)
  const completesSwitch = isProvisional && pathname !== location.pathname && search === location.search
  isProvisional = pathname === location.pathname
  if (completesSwitch) history.replaceState(state, unused, url)
  else pushState(state, unused, url)
}
