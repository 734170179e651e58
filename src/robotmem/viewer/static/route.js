// The page's state lives in its address, so reloading, bookmarks and the back button work.

export function current() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { view: view || "search", params: new URLSearchParams(query.join("?")) };
}

function address(view, params, changes) {
  for (const [name, value] of Object.entries(changes)) {
    params.delete(name);
    for (const item of [value].flat()) if ((item ?? "") !== "") params.append(name, item);
  }
  return params.size ? `#${view}?${params}` : `#${view}`;
}

/** The address of another view, in the same collection unless `params` names one. */
export function link(view, params = {}) {
  const collection = current().params.get("collection");
  return address(view, new URLSearchParams(), { collection, ...params });
}

/** The address of this view with some parameters changed. */
export function changed(changes) {
  const { view, params } = current();
  return address(view, params, changes);
}

export function reload() {
  dispatchEvent(Object.assign(new Event("hashchange"), { isRefresh: true }));
}

export function go(target) {
  if (target === location.hash) reload();
  else location.hash = target;
}

/** Notes a change that the view has drawn already. */
export function remember(changes) {
  history.replaceState(history.state, "", changed(changes));
}
