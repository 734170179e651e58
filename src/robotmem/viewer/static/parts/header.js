// The bar at the top: views, the store's name, the collection and the theme.

import { fill, h, visible } from "../dom.js";
import { counted, memoryCount } from "../format.js";
import { go, link } from "../route.js";

const TABS = { search: "Search", sessions: "Sessions", map: "Map", evidence: "Evidence", forgotten: "Forgotten" };
const root = document.documentElement;
if (sessionStorage.theme) root.dataset.theme = sessionStorage.theme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  sessionStorage.theme = root.dataset.theme = theme;
  dispatchEvent(new Event("themechange"));
}

export function countsOf(overview, collection) {
  const name = collection ?? overview.collection;
  const found = overview.collections.find((entry) => entry.collection === name);
  return found ?? { collection: name, memories: 0, sessions: 0, forgotten: 0 };
}

export function drawHeader(overview, view, collection) {
  const tab = view === "session" ? "sessions" : view;
  const focused = document.activeElement.id;
  const counts = countsOf(overview, collection);
  const names = new Set([overview, ...overview.collections, counts].map((entry) => entry.collection));
  const choose = ({ target }) => go(link(tab in TABS ? tab : "search", { collection: target.value }));
  fill(
    document.getElementById("top"),
    h("span.brand", h("img", { src: "icon.svg", alt: "" }), "robotmem"),
    h("nav", { "aria-label": "Views" },
      Object.entries(TABS).map(([name, label]) =>
        h("a", { href: link(name), "aria-current": name === tab && "page" }, label))),
    h("span.store", { title: visible(overview.stats.db) },
      h("b", overview.stats.db.split("?")[0].split(/[\\/]/).pop()),
      ` · ${memoryCount(counts.memories)} · ${counted(counts.sessions, "session")}`),
    overview.read_only && h("span.badge", "read-only"),
    names.size > 1 &&
      h("select", { id: "collection", "aria-label": "Collection", onchange: choose },
        [...names].map((name) =>
          h("option", { value: name, selected: name === counts.collection }, name))),
    h("button.theme", { "aria-label": "Switch between light and dark", onclick: switchTheme }),
  );
  document.getElementById(focused)?.focus({ preventScroll: true });
}
