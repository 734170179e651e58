// Shows the view that the address names.

import { read } from "./api.js";
import { fill, h } from "./dom.js";
import { drawHeader } from "./parts/header.js";
import { empty, failure } from "./parts/states.js";
import { current, link } from "./route.js";

const VIEWS = ["search", "sessions", "session", "map", "memory", "forgotten"];

const main = document.querySelector("main");
let latest = 0;
let shownView = null;

async function contentOf(view, page) {
  if (!VIEWS.includes(view)) {
    return empty("There is no such page", h("a", { href: link("search") }, "Search"));
  }
  const { default: build } = await import(`./views/${view}.js`);
  return build(page);
}

async function show() {
  const turn = ++latest;
  const { view, params } = current();
  const collection = params.get("collection");
  main.ariaBusy = "true";
  const store = read("overview");
  const [overview, content] = await Promise.allSettled([store, contentOf(view, { params, collection, store })]);
  if (turn !== latest) return;
  if (overview.value) drawHeader(overview.value, view, collection);
  const error = overview.reason ?? content.reason;
  present(view, error ? failure(error) : content.value);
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
