// Where a thing has been, and where it usually is.

import { routeChart } from "../charts/route.js";
import { h } from "../dom.js";
import { counted, moment, number, whole } from "../format.js";
import { changed, link } from "../route.js";
import { meter } from "./card.js";

const FIRST_LISTED = 10;

export function trailPanel({ changes, axes, usual }, params) {
  const stops = [...changes.keys()].filter((i) => changes[i].position);
  const route = stops.length > 1 && {
    at: stops, axes, dimension: changes[stops[0]].position.length,
    lines: [axes.map((axis) => stops.map((i) => changes[i].position[axis] ?? 0))],
  };
  const listed = [...changes.entries()].slice(-(Number(params.get("changes")) || FIRST_LISTED)).reverse();
  const earlier = changes.length - listed.length;
  return h("section.panel.trail",
    h("header", h("h2", "Where it has been"), h("span.hint", counted(changes.length, "change"))),
    usual.length > 1 && h("dl.table", usual.map(({ by, share }) =>
      [h("dt", by), h("dd.score", meter(share, "success"), h("span", `${share < 0.01 ? "under 1" : Math.round(100 * share)}% of the time`))])),
    route && routeChart(route, "Where it has been", { firstNumber: 1 }).element,
    h("ol", listed.map(([i, { at, kind, place, position }]) =>
      h("li", h("span.step", i + 1), h("a", { href: link("map", { at }), title: "The map at this time" }, moment(at)), h("b", kind),
        place, position && h("code.hint", `[${position.map(number).join(", ")}]`)))),
    earlier > 0 && h("footer", h("span.hint", `and ${whole(earlier)} earlier`),
      h("a", { id: "more-changes", href: changed({ changes: 5 * listed.length }) }, "Show more")));
}
