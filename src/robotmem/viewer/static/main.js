// Shows the view that the address names.

import { read } from "./api.js";
import { fill, h } from "./dom.js";
import { drawHeader } from "./parts/header.js";
import { empty, failure } from "./parts/states.js";
import { current, link } from "./route.js";
import { forgottenView } from "./views/forgotten.js";
import { mapView } from "./views/map.js";
import { memoryView } from "./views/memory.js";
import { replayView } from "./views/replay.js";
import { searchView } from "./views/search.js";
import { sessionsView } from "./views/sessions.js";

const VIEWS = new Map([
  ["search", searchView],
  ["sessions", sessionsView],
  ["session", replayView],
  ["map", mapView],
  ["memory", memoryView],
  ["forgotten", forgottenView],
]);

const main = document.querySelector("main");
let latest = 0;
let shownView = null;

const noSuchView = () => empty("There is no such page", h("a", { href: link("search") }, "Search"));

async function show() {
  const turn = ++latest;
  const { view, params } = current();
  main.ariaBusy = "true";
  const store = read("overview");
  const page = { params, collection: params.get("collection"), store };
  let content;
  try {
    const [overview, made] = await Promise.all([store, (VIEWS.get(view) ?? noSuchView)(page)]);
    if (turn === latest) drawHeader(overview, view, page.collection);
    content = made;
  } catch (error) {
    content = failure(error);
    store.then((overview) => turn === latest && drawHeader(overview, view, page.collection), () => {});
  }
  if (turn === latest) present(view, content);
}

function present(view, content) {
  const focused = document.activeElement.id;
  fill(main, content);
  main.dataset.view = view;
  document.title = `${main.querySelector("h1")?.textContent ?? "Viewer"} · robotmem`;
  const stays = view === shownView;
  const next = (stays && document.getElementById(focused)) || document.getElementById("query");
  (next ?? main).focus({ preventScroll: true });
  if (history.state?.scroll !== undefined) scrollTo(0, history.state.scroll);
  else if (!(stays && focused)) scrollTo(0, 0);
  shownView = view;
  main.ariaBusy = "false";
}

history.scrollRestoration = "manual";
addEventListener("click", () => history.replaceState({ scroll: scrollY }, ""), { capture: true });
addEventListener("hashchange", show);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  if (shownView === "search") document.getElementById("query")?.focus();
  else location.hash = link("search");
});
show();
