// Shows the view that the address names.

import { abandonReads, read } from "./api.js";
import { fill, h } from "./dom.js";
import { drawHeader } from "./parts/header.js";
import { watch } from "./parts/staleness.js";
import { empty, failure } from "./parts/states.js";
import { current, link } from "./route.js";

const VIEWS = ["search", "sessions", "session", "map", "evidence", "memory", "forgotten"];

const main = document.querySelector("main");
let latest = 0;
let shownView = null;

async function contentOf(view, params, mark, store) {
  if (!VIEWS.includes(view)) {
    return empty("There is no such page", h("a", { href: link("search") }, "Search"));
  }
  const [{ default: build }] = await Promise.all([import(`./views/${view}.js`), mark]);
  return build({ params, collection: params.get("collection"), store });
}

async function show(event) {
  const turn = ++latest;
  const { view, params } = current();
  main.ariaBusy = "true";
  abandonReads();
  watch(null);
  // Before any other read, so that no change can slip in unnoticed.
  const mark = read("mark");
  const store = mark.then(() => read("overview"));
  const [marked, overview, content] = await Promise.allSettled([mark, store, contentOf(view, params, mark, store)]);
  if (turn !== latest) return;
  if (overview.value) drawHeader(overview.value, view, current().params.get("collection"));
  const error = overview.reason ?? content.reason;
  present(view, error ? failure(error) : content.value, event?.isRefresh);
  watch(marked.value);
}

function present(view, content, isRefresh) {
  const focused = document.activeElement.id;
  const stays = view === shownView;
  // What was typed and is not in the address outlasts a refresh, and an answer that comes while one types.
  const typed = stays ? [...main.querySelectorAll("[data-unsent]")] : [];
  const scroll = isRefresh ? scrollY : history.state?.scroll;
  fill(main, content);
  main.dataset.view = view;
  document.title = `${main.querySelector("h1")?.textContent ?? "Viewer"} · robotmem`;
  for (const { id, value } of typed) {
    const input = document.getElementById(id);
    if (!input) continue;
    input.value = value;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const next = (stays && document.getElementById(focused)) || document.getElementById("query");
  (next ?? main).focus({ preventScroll: true });
  if (next?.selectionStart === 0) next.setSelectionRange(next.value.length, next.value.length);
  if (scroll !== undefined) scrollTo(0, scroll);
  else if (!(stays && focused) || focused.startsWith("page-")) scrollTo(0, 0);
  shownView = view;
  main.ariaBusy = "false";
}

// The first click of two may change the page. The second is not meant for what then lies under it.
let clicked = null;
addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  if (event.detail < 2) clicked = control;
  else if (control && control !== clicked && !(control.id && control.id === clicked?.id)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}, { capture: true });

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
