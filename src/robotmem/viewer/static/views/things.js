// The things that a robot has observed, where they were at any time. The map's view shows this.

import { read } from "../api.js";
import { scatter } from "../charts/scatter.js";
import { fill, h } from "../dom.js";
import { axisName, counted, moment, whole } from "../format.js";
import { memoryLink } from "../parts/card.js";
import { redrawing } from "../parts/choices.js";
import { legend } from "../parts/outcome.js";
import { go, link, remember } from "../route.js";
import { parsed } from "../values.js";

const MOST_THINGS = 2000;
// In pixels.
const REACH = 16;

function thingOf({ id, context }) {
  const { name, place, position, last_place, last_position, present, id: own } = Object.fromEntries(context.map(([path, json]) => [path, parsed(json)]));
  return {
    id, isGone: present === false,
    name: own === undefined || `${own}` === name ? name : `${name} ${own}`,
    place: place ?? last_place, position: position ?? last_position,
  };
}

function byPlace(things) {
  const groups = Map.groupBy(things, ({ isGone, place }) => (isGone ? "Gone" : place ?? (things.some((one) => one.place) ? "No place" : "Present")));
  const order = (a, b) => a.localeCompare(b, undefined, { numeric: true });
  return [...groups].sort(([a], [b]) => (a === "Gone") - (b === "Gone") || order(a, b)).map(([place, there]) =>
    h("li", h("h2", { dir: "auto" }, place),
      h("ul.chips", there.sort((a, b) => order(a.name, b.name)).map(({ id, name, isGone, place: last }) =>
        h("li", memoryLink(id, name), isGone && last && h("span", ` from ${last}`))))));
}

/** `changes` are those of all things, the oldest first, and `axes` the two coordinates of the floor. */
export async function thingsMap({ changes, axes }, scope, params) {
  const times = [...new Set(changes.map(({ at }) => at))];
  const asked = params.get("at");
  let place = asked ? Math.max(0, times.findLastIndex((at) => Date.parse(at) <= Date.parse(asked))) : times.length - 1;
  const flat = (position) => axes.map((axis) => position[axis] ?? 0);
  const positions = changes.flatMap(({ position }) => (position ? [position] : []));
  let drawn = [];
  const chart = positions.length > 0 && scatter({
    plane: Float64Array.from(positions.flatMap(flat)),
    names: axes.map((axis) => axisName(axis, positions[0].length)),
    onpick([x, y], pixel) {
      const away = ({ at }) => Math.hypot(at[0] - x, at[1] - y);
      const [nearest] = drawn.filter((thing) => away(thing) < REACH * pixel).sort((a, b) => away(a) - away(b));
      if (nearest) go(link("memory", { id: nearest.id }));
    },
  });
  const [places, count, readout, news] = [h("ol.places"), h("h2"), h("output.readout"), h("p.hint.news")];
  const load = redrawing(places, async () => {
    const at = times[place];
    const isNow = place === times.length - 1;
    const { memories } = await read("search", { ...scope, n: MOST_THINGS, until: isNow ? null : at });
    const things = memories.filter(({ key }) => key?.startsWith("thing:")).map(thingOf);
    const changed = changes.filter((change) => change.at === at);
    drawn = things.filter(({ position }) => position)
      .map((thing) => ({ ...thing, at: flat(thing.position), isNew: changed.some(({ id }) => id === thing.id) }));
    if (chart) chart.label(drawn);
    fill(count, memories.length < MOST_THINGS ? counted(things.length, "thing") : `The ${whole(MOST_THINGS)} things seen last`);
    fill(places, byPlace(things));
    slider.ariaValueText = fill(readout, h("b", moment(at)), isNow && " and since").textContent;
    fill(news, changed.slice(0, 3).map(({ kind, text, place: to, id }) =>
      (to || kind === "gone" ? text : `${things.find((thing) => thing.id === id)?.name ?? "Something"} ${kind}`)).join(" · "), changed.length > 3 && ` · and ${whole(changed.length - 3)} more`);
  });
  const slider = h("input", {
    type: "range", min: 0, max: times.length - 1, value: place, "aria-label": "Time", title: "Each step is a change",
    oninput() {
      place = slider.valueAsNumber;
      load();
    },
    onchange: () => remember({ at: place < times.length - 1 ? times[place] : null }),
  });
  await load();
  return [
    h("section.panel.when", h("div.scrubbing", h("div.scrubber", slider), readout), news),
    chart
      ? h("div.columns.atlas",
        h("section.panel", h("header", count, legend([["success", "present"], ["failure", "just changed"], ["outdated", "gone"]]), chart.buttons), chart.element),
        h("aside.panel.nearest", places))
      : h("section.panel", h("header", count), places),
  ];
}
