// Forgotten memories, with their reasons.

import { read } from "../api.js";
import { h } from "../dom.js";
import { card } from "../parts/card.js";
import { roundingAmong } from "../parts/context.js";
import { editButtons } from "../parts/editing.js";
import { pager } from "../parts/pager.js";
import { elsewhere, empty } from "../parts/states.js";

export default async function forgottenView({ params, collection, store }) {
  const asked = read("forgotten", { offset: params.get("offset"), collection });
  const [overview, page] = await Promise.all([store, asked]);
  const rounding = roundingAmong(page.items);
  return [
    h("h1", "Forgotten"),
    page.items.length
      ? h("ol.panel.rows.results", page.items.map((memory) =>
        h("li", card(memory, { rounding }),
          h("div.reason", h("p", memory.reason), !overview.read_only && editButtons(memory)))))
      : elsewhere(overview, "forgotten", "Nothing in this collection is forgotten")
        ?? empty("Nothing is forgotten", "A memory that you forget waits here, and can be restored."),
    pager(page, ["Later", "Earlier"]),
  ];
}
