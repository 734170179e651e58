// The selected stretch beside those most like it, all moving with the clock.

import { read } from "../api.js";
import { curveChart, hiddenIn, spanOf } from "../charts/curves.js";
import { extent } from "../charts/axes.js";
import { fill, h } from "../dom.js";
import { apart } from "../format.js";
import { choicesOf, pick, redrawing, refill } from "../parts/choices.js";
import { chips, roundingAmong } from "../parts/context.js";
import { kindOf, outcome } from "../parts/outcome.js";
import { current, link, remember } from "../route.js";
import { stretchText } from "./clock.js";
import { screen } from "./figures.js";

const AT_FIRST = 4;
const MORE = 5;
const MOST_NAMED = 3;

/** `match` pairs columns by their place, whatever they are called. */
function otherColumns(own, names, hidden) {
  const pairs = names.flatMap((name, i) => (i < own.length && name !== own[i] && !hidden.has(i) ? [`${name} for ${own[i]}`] : []));
  return pairs.length > 0 && h("p.notice", { title: pairs.join(", ") }, "Other columns were compared: ",
    pairs.slice(0, MOST_NAMED).join(", "), pairs.length > MOST_NAMED && ` and ${pairs.length - MOST_NAMED} more`, ".");
}

/**
 * `paths` can be compared, and `onStage` is the set of those in view. The address holds what was asked
 * for: `like` is the path, and `found` the stretch, which stays while another is being selected.
 */
export function similarStretches(memory_id, clock, paths, onStage, allCameras) {
  const element = h("section.panel.similar", { hidden: true, "aria-label": "Similar stretches" });
  const camerasShown = () => allCameras.filter((path) => onStage.has(path));
  let cards = new AbortController();
  let dragged = null;

  function card(one, place, { path, hidden, upward, distance, rounding, all, hasCameras }) {
    const [own] = all;
    const { memory, session, start, end, is_stamped: isStamped, curves, cameras } = one;
    const differing = (kind) => (one[kind]?.context ?? []).filter(([key, value]) =>
      all.some((other) => !other[kind]?.context.some((row) => row[0] === key && row[1] === value)));
    const score = session?.outcome_score ?? null;
    // Where no score tells the outcome, the memory's own context may.
    const rows = [...differing("session"), ...(score === null ? differing("memory") : [])];
    const share = () => Math.max(0, Math.min(1, (clock.at - own.start) / (own.end - own.start || 1)));
    const timeOf = () => (isStamped ? Number : Math.round)(start + share() * (end - start));
    const camera = [path, ...camerasShown()].find((name) => cameras.includes(name));
    const frame = camera && screen(memory.id, camera, timeOf);
    const drawn = curves && curveChart(curves, place ? `match ${place}` : "the selection", { hidden, upward, isStamped });
    const ready = clock.on("move", () => {
      drawn?.mark(timeOf());
      return frame?.load();
    }, cards.signal);
    const href = link("session", { id: memory.session_id, play: memory.id, from: start, to: end });
    const stretch = stretchText([start, end], isStamped);
    const shown = h("li", { "data-outcome": score !== null && kindOf(score), class: !place && "own" },
      h("header", h("b", place ? `Match ${place}` : "Selected"), session ? outcome(session) : h("span.hint", "no episode")),
      frame?.element ?? (hasCameras && h("div.screen.blank", h("span.hint", "This one has no camera."))),
      drawn?.element,
      otherColumns(own.names, one.names, hidden),
      h("p.meta", place ? h("a", { href }, `#${memory.id}, ${stretch}`) : h("span", `#${memory.id}, ${stretch}`),
        place > 0 && h("span", `distance ${distance(one.distance)}`),
        place > 0 && memory.id === own.memory.id && h("span.badge", "this episode")),
      all.some((other) => other.memory.content !== memory.content) && h("p.task", { dir: "auto" }, memory.content),
      chips(rows, session?.more_fields, rounding));
    return ready?.then(() => shown) ?? shown;
  }

  function ask(changes) {
    dragged = null;
    remember(changes);
    return load();
  }

  const body = h("div");
  const header = h("header");
  fill(element, header, body);
  const load = redrawing(body, async () => {
    const { params } = current();
    const [path, [start, end]] = [params.get("like"), params.getAll("found")];
    const n = Number(params.get("n") ?? AT_FIRST);
    element.hidden = !path;
    cards.abort();
    cards = new AbortController();
    if (!path) return void fill(body);
    const actions = h("div.actions.small",
      pick("Compare by", paths.map((one) => [one, `by ${one}`]), path, (like) => ask({ like })) || h("span.hint", `by ${path}`),
      h("button", { onclick: () => ask({ like: null, found: null, n: null }) }, "Close"));
    refill(header, h("h2", "Similar stretches"), h("span.hint", "They follow the scrubber, share one scale, and list the context that differs."), actions);
    if (!body.childElementCount) fill(body, h("p.hint", "Searching…"));
    const choices = choicesOf(path);
    const hidden = hiddenIn(choices);
    const asked = { memory_id, path, start, end, n, first: choices.get("first"), hidden: JSON.stringify([...hidden]) };
    const { stretches, compared, has_more } = await read("similar", asked);
    const shared = {
      path,
      hidden,
      all: stretches,
      upward: extent(stretches.flatMap(({ curves }) => (curves ? spanOf(curves, hidden) : []))),
      distance: apart(stretches.map((one) => one.distance), 3),
      rounding: roundingAmong(stretches.flatMap(({ session, memory }) => [memory, session ?? []].flat())),
      hasCameras: stretches.some(({ cameras }) => [path, ...camerasShown()].some((name) => cameras.includes(name))),
    };
    fill(body, h("ol.stretches", await Promise.all(stretches.map((one, place) => card(one, place, shared)))),
      compared && h("p.hint", `Compared by the ${compared[0]} of ${compared[1]} curves that are not hidden.`),
      stretches.length === 1 && h("p.hint", `No other stretch in this collection has ${path} with such rows.`));
    if (has_more) actions.prepend(h("button", { onclick: () => ask({ n: n + MORE }) }, "More"));
  });

  async function find() {
    const wished = [dragged, current().params.get("like"), ...paths];
    const like = wished.find((path) => paths.includes(path) && onStage.has(path)) ?? paths[0];
    const loading = ask({ like, found: clock.stretch, n: null });
    element.scrollIntoView({ block: "nearest" });
    await loading;
    element.scrollIntoView({ block: "nearest" });
  }
  const prefer = (path) => (dragged = path);
  return { element, load, prefer, button: paths.length > 0 && h("button.primary", { onclick: find }, "Find similar") };
}
