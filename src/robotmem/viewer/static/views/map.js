// Memories by place, coloured by success.

import { bytesOf, read } from "../api.js";
import { scatter } from "../charts/scatter.js";
import { fill, h } from "../dom.js";
import { axisName, memoryCount, number, whole } from "../format.js";
import { card } from "../parts/card.js";
import { contextFilter, filterBar, options } from "../parts/filters.js";
import { legend } from "../parts/outcome.js";
import { empty, emptyCollection, problem, unknownPaths } from "../parts/states.js";
import { changed, go, remember } from "../route.js";

// In the address, where an empty value would mean the default.
const UNCOLOURED = "-";

export default async function mapView({ params, collection, store }) {
  const offered = read("fields", { collection });
  const [overview, fields] = await Promise.all([store, offered]);
  const field = params.get("field") ?? fields.spatial[0];
  const chosen = params.get("success") ?? fields.success[0];
  const success = chosen === UNCOLOURED ? null : chosen;
  const scope = { field, context_filter: contextFilter(params), collection };
  const asked = { ...scope, success, across: params.get("across"), up: params.get("up") };
  const dots = field ? await read("dots", asked).catch((error) => ({ error })) : {};
  return [
    h("h1.unseen", "Map"),
    h("section.panel.controls.inline",
      h("div.choices",
        pathInput("field", "Place", field, fields.spatial,
          (value) => ({ field: value, across: null, up: null, x: null, y: null })),
        pathInput("success", "Colour", success, fields.success,
          (value) => ({ success: value || UNCOLOURED })),
        dots.dimension > 2 && axisChoices(dots)),
      filterBar(params, offered)),
    dots.error ? problem(dots.error)
      : dots.count ? await drawn(dots, scope, success, params)
      : emptyCollection(overview, collection) ?? nowhere(field, dots),
  ];
}

function pathInput(id, label, value, suggestions, changes) {
  const input = h("input.path", {
    id, value, list: `${id}-paths`, autocomplete: "off", spellcheck: "false", placeholder: "any path",
    onchange: () => go(changed(changes(input.value.trim()))),
    // A browser suggests only what matches the text, so a click empties it for as long as it lasts.
    onpointerdown: () => {
      if (input.value !== value || document.activeElement === input || suggestions.length < 2) return;
      Object.assign(input, { value: "", placeholder: value });
    },
    onblur: () => (input.value ||= value ?? ""),
  });
  return h("label", label, input, h("datalist", { id: `${id}-paths` }, options(suggestions)));
}

function axisChoices({ axes, dimension }) {
  return ["Across", "Up"].map((label, i) => {
    const onchange = ({ target }) => {
      const picked = Number(target.value);
      const [across, up] = picked === axes[1 - i] ? axes.toReversed() : axes.with(i, picked);
      go(changed({ across, up, x: null, y: null }));
    };
    return h("label", label, h("select", { id: `axis-${i}`, "aria-label": label, onchange },
      Array.from({ length: dimension }, (_, axis) =>
        h("option", { value: axis, selected: axis === axes[i] }, axisName(axis, dimension)))));
  });
}

function nowhere(field, { unknown_paths }) {
  const example = h("code", '{"spatial": {"position": [1.3, 0.7, 0.4]}}');
  return empty("Nothing to put on the map",
    unknownPaths(unknown_paths) ||
      (field && ["No memory that passes the filters has a point at ", h("code", field), ". "]),
    "A point is a list of numbers, or an x, y and z, in a memory's context, as in ", example, ". Type its path under Place.");
}

async function drawn(dots, scope, success, params) {
  const outcomes = bytesOf(dots.outcomes);
  const counts = [0, 0, 0];
  for (const outcome of outcomes) counts[outcome]++;
  const [across, up] = dots.axes;
  const side = h("aside.panel.nearest", { "aria-live": "polite" },
    empty("Click the map", "The nearest memories show here. Drag to move, and scroll to zoom. ",
      "With the keyboard: arrows, + and −, and Enter."));
  let latest = 0;

  async function pick(x, y) {
    const turn = ++latest;
    const found = await read("nearest", { ...scope, across, up, x, y }).catch((error) => ({ error }));
    if (turn !== latest) return;
    if (found.error) return void fill(side, problem(found.error));
    chart.mark([x, y], found.memories.map((memory) => memory.at));
    fill(side, nearestList(found, scope.field));
  }

  const chart = scatter({
    plane: new Float64Array(bytesOf(dots.plane).buffer),
    outcomes,
    names: dots.axes.map((axis) => axisName(axis, dots.dimension)),
    onpick(x, y) {
      remember({ x, y });
      pick(x, y);
    },
  });
  if (params.has("x") && params.has("y")) await pick(Number(params.get("x")), Number(params.get("y")));
  const kinds = [["success", counts[2]], ["failure", counts[1]], ["unknown", counts[0]]];
  const key = kinds.filter(([, count]) => count).map(([kind, count]) => [kind, `${kind} ${whole(count)}`]);
  if (counts[1] && counts[2]) key.push(["mixed", "both at one place"]);
  return h("div.columns.atlas",
    h("section.panel",
      h("header", h("h2", memoryCount(dots.count)),
        success && legend(key),
        chart.buttons),
      chart.element),
    side);
}

function nearestList({ target, memories }, field) {
  if (!memories.length) return empty("Nothing is here now", "The store has changed. Reload the page.");
  const place = target.slice(0, 7).map(number).join(", ") + (target.length > 7 ? ", …" : "");
  return [
    h("header", h("h2", "Nearest to"), h("code.hint", `[${place}]`)),
    h("ol.rows", memories.map((memory, i) =>
      h("li", h("span.step", i + 1), card(memory, {
        fields: memory.context.filter(([path]) => path !== field),
        lead: h("b", `${number(Number(memory._spatial_distance.toPrecision(2)))} away`),
        dated: false,
      })))),
  ];
}
