// A perception's cameras, curves and route on one clock.

import { read } from "../api.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { memoryLink } from "../parts/card.js";
import { notice } from "../parts/states.js";
import { current, remember } from "../route.js";
import { Clock } from "./clock.js";
import { cameraFigure, curvesFigure, routeFigure, rowReaders, textFigure } from "./figures.js";
import { auditable, monitorFigure } from "./monitor.js";
import { similarStretches } from "./similar.js";
import { transport } from "./transport.js";

const FIGURES = { camera: cameraFigure, curves: curvesFigure, text: textFigure };
const MOST_NAMED = 6;
const MOST_OFFERED_OPENLY = 12;
// In the address, where an empty list would mean the usual one.
const NONE = "-";

const named = (paths) => [
  paths.slice(0, MOST_NAMED).map((path, i) => [i > 0 && ", ", h("code", path)]),
  paths.length > MOST_NAMED && ` and ${paths.length - MOST_NAMED} more`,
];

/** A control may change the address before the event that says so. */
const subjectOfAddress = () => [current().view, current().params.get("id"), current().params.get("play")].join();

/**
 * Gives `memory`, and unless that has nothing to play, the player's `element`, its `clock`, and `onaudit`,
 * which takes a listener for the audit's verdict. `monitoring` is for `monitorFigure`, or null for none.
 */
export async function player(memory_id, left, monitoring = null) {
  const subject = subjectOfAddress();
  const outline = await read("player", { memory_id });
  const { memory, tracks, places, missing, uneven, unplayed } = outline;
  if (!tracks.length) return { memory };
  const clock = new Clock(outline);
  left.addEventListener("abort", () => clock.pause());
  // Each of these ends a move. A click also comes before a link is followed.
  const save = () => subjectOfAddress() === subject && clock.save();
  for (const type of ["click", "pointerup", "keyup", "change"]) {
    addEventListener(type, save, { signal: left });
  }

  const asked = current().params.getAll("show");
  const shown = new Set(asked.some((path) => path === NONE || tracks.some((track) => track.path === path)) ? asked : outline.shown);
  const ofKind = (...kinds) => tracks.filter(({ kind }) => kinds.includes(kind));
  const comparable = [...ofKind("curves"), ...ofKind("camera")].filter((track) => track.can_match).map(({ path }) => path);
  const similar = similarStretches(memory.id, clock, comparable, shown, ofKind("camera").map(({ path }) => path));
  const readers = rowReaders(memory.id, clock);
  const shared = { memory_id: memory.id, clock, readers, onhide: similar.load, ondrag: similar.prefer };

  const slots = new Map(tracks.map((track) => [track, h("div.slot")]));
  const stops = new Map();
  async function draw(track) {
    stops.get(track)?.abort();
    fill(slots.get(track));
    if (!shown.has(track.path)) return;
    const { signal } = stops.set(track, new AbortController()).get(track);
    const figure = await FIGURES[track.kind]({ ...shared, signal }, track);
    if (!signal.aborted) fill(slots.get(track), figure);
  }
  function offer(track) {
    const onclick = ({ currentTarget }) => {
      if (!shown.delete(track.path)) shown.add(track.path);
      currentTarget.ariaPressed = shown.has(track.path);
      remember({ show: shown.size ? [...shown] : NONE });
      draw(track);
    };
    return h("li", h("button", { onclick, title: track.summary, "aria-pressed": `${shown.has(track.path)}` }, track.path));
  }

  const [route] = await Promise.all([places.length > 0 && routeFigure(shared, places), similar.load(), ...tracks.map(draw)]);
  let listener = () => {};
  const judged = auditable(tracks);
  const monitor = monitoring && judged.length > 0 && monitorFigure(shared, judged, { ...monitoring, onaudit: (found) => listener(found) });
  const offers = h("ul.offers", { "aria-label": "Series to show" }, tracks.map(offer));
  const element = h("section.player", { "aria-label": "Player" },
    transport(clock, similar.button, left),
    readers.element,
    memory.status === "forgotten" && notice(memoryLink(memory.id, "This memory"), " is forgotten: ", memory.reason),
    similar.element,
    Array.isArray(missing) && missing.length > 0 && notice("The data set had no video of this episode for ", named(missing), "."),
    uneven.length > 0 && notice(named(uneven), " has another number of frames than there are steps, and no stamps. ",
      "It is played at a frame a step, which may not be when it was taken."),
    h("div.offered",
      tracks.length > MOST_OFFERED_OPENLY
        ? h("details", h("summary", `Choose among all ${counted(tracks.length, "series", "series")}`), offers)
        : offers,
      unplayed.length > 0 && h("p.hint", "Not in step with these, and shown in ",
        memoryLink(memory.id, "the memory"), ": ", named(unplayed), ".")),
    h("div.stage",
      h("div.scene", ofKind("camera").map((track) => slots.get(track)), route),
      h("div.signals", ofKind("curves", "text").map((track, i) => [slots.get(track), i === 0 && monitor]))));
  return { memory, canTrim: outline.can_trim, element, clock, onaudit: (given) => (listener = given) };
}
