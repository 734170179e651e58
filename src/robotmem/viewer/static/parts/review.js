// Going through a list of episodes: to the next and the previous, and the marks of each.

import { edit, read } from "../api.js";
import { fill, h, onKeys } from "../dom.js";
import { whole } from "../format.js";
import { stretchText } from "../player/clock.js";
import { changed, go, link } from "../route.js";
import { parsed, read as jsonOf } from "../values.js";
import { chips } from "./context.js";
import { listed } from "./filters.js";
import { kindOf } from "./outcome.js";
import { watch } from "./staleness.js";
import { toast } from "./states.js";

// What the address says of one episode, and would be wrong for the next.
const AFRESH = Object.fromEntries(["play", "at", "from", "to", "zoom", "like", "found", "n", "offset"].map((name) => [name, null]));
const MOST_SUGGESTED = 20;
// The trim, and what an import says of its source.
const SHOWN_ELSEWHERE = ["trim", "episode", "format", "dataset", "robot"];

// Marks may change which episodes a list has, and their order. So it is kept until the list is drawn again.
let kept = null;
let saving = Promise.resolve();

export const forgetOrder = () => void (kept = null);

/** Its number or name in the data set that it came from, or null. */
export function episodeName({ context }) {
  const [, name] = context.find(([path]) => path === "episode") ?? [];
  return name === undefined ? null : `Episode ${parsed(name) ?? name}`;
}

export const flagBadges = (flags = []) => flags.map((flag) => h("span.badge.warm", flag));

const keyed = (text, key, onclick) => h("button", { onclick, "aria-keyshortcuts": key }, text, h("kbd", { "aria-hidden": "true" }, key));

/** `list` has the parameters of the list of sessions that led here. */
export function stepper({ session_id, collection }, list, signal) {
  const asked = { ...listed(list), collection };
  const name = JSON.stringify(asked);
  const order = kept?.name === name && kept.ids.includes(session_id) ? Promise.resolve(kept.ids)
    : read("sessions", { ...asked, with_order: true, span: 1 }).then(({ order: ids }) => (kept = { name, ids }).ids, () => []);
  const step = (by) => async () => {
    const [ids] = await Promise.all([order, saving]);
    const id = ids[ids.indexOf(session_id) + by];
    if (signal.aborted) return;
    if (id) go(changed({ ...AFRESH, id }));
    else toast(`This is the ${by > 0 ? "last" : "first"} episode of the list.`);
  };
  const back = Object.fromEntries([...list.keys()].map((key) => [key, list.getAll(key)]));
  const place = h("a", { href: link("sessions", back), title: "Back to the list" }, "The list");
  order.then((ids) => ids.includes(session_id) && fill(place, `${whole(ids.indexOf(session_id) + 1)} of ${whole(ids.length)}`));
  onKeys({ p: step(-1), n: step(1) }, signal);
  return h("nav.actions.small", { "aria-label": "Episodes" }, keyed("Previous", "p", step(-1)), place, keyed("Next", "n", step(1)));
}

/** `quality=bad` sets a label, `quality=` removes it, and `blurry` is `blurry=true`. */
function labelJson(typed) {
  const [name, ...rest] = typed.split("=");
  const value = rest.join("=").trim();
  return `{${JSON.stringify(name.trim())}: ${!rest.length ? "true" : value ? jsonOf(value) : "null"}}`;
}

/**
 * The outcome, labels and trim of a session. `played` is its player, if it has one, and `onchange` gets the
 * session after each mark.
 */
export function marks(first, played, { isReadOnly, onchange, signal }) {
  const clock = played?.canTrim ? played.clock : null;
  // A label's stop is exclusive in steps. On the clock, both ends count.
  const past = clock?.isStamped ? 0 : 1;
  let [session, audit] = [first, {}];

  function save(changes) {
    saving = saving.then(async () => {
      watch(null);
      session = await edit("relabel", { session_id: session.session_id, ...changes });
      draw();
      onchange(session);
    }).catch((error) => toast(`Not saved. ${error.message}`))
      .then(() => void read("mark").then((mark) => signal.aborted || watch(mark), () => {}));
  }
  const score = (value) => () => save(value === null ? { clears_score: true } : { outcome_score: value });
  const trim = (stretch) => save({ labels: { trim: stretch && [stretch[0], stretch[1] + past] } });
  const trimToSelection = () => (clock.stretch ? trim(clock.stretch) : toast("First select what to keep: drag over a curve, or press [ and ]."));
  const hasIdleEnds = () => clock && audit.moving && (audit.moving[0] > 0 || audit.moving[1] < clock.end) && audit.moving[0] < audit.moving[1];

  const suggested = JSON.parse(sessionStorage.labels ?? "[]");
  const input = h("input", {
    id: "label", list: "labels", autocomplete: "off", "aria-label": "Add a label", placeholder: "quality=bad",
    title: "name=value adds a label, and name= removes it (l)",
    onkeydown({ key, isComposing }) {
      const typed = input.value.trim();
      if (isComposing || !["Enter", "Escape"].includes(key)) return;
      if (key === "Enter" && typed) {
        sessionStorage.labels = JSON.stringify([...new Set([typed, ...suggested])].slice(0, MOST_SUGGESTED));
        save({ labels: labelJson(typed) });
      }
      input.value = "";
      input.blur();
    },
  });
  const outcomes = { success: keyed("Success", "s", score(1)), failure: keyed("Failure", "f", score(0)), none: keyed("Unmarked", "u", score(null)) };
  const [labels, verdict] = [h("div"), h("p.verdict")];
  const [idle, undo] = [keyed("Trim idle ends", "i", () => trim(audit.moving)), h("button", { onclick: () => trim(null) }, "Keep all")];
  const trimmed = h("span.hint");

  function draw() {
    const { outcome_score: value, context } = session;
    for (const [kind, button] of Object.entries(outcomes)) button.ariaPressed = kind === (value === null ? "none" : kindOf(value));
    const bounds = parsed(context.find(([path]) => path === "trim")?.[1]);
    const stretch = Array.isArray(bounds) && bounds.length === 2 && bounds.every(Number.isFinite) ? [bounds[0], bounds[1] - past] : null;
    clock?.trim(stretch);
    fill(trimmed, stretch && clock && `Keeps ${stretchText(stretch, clock.isStamped)}`);
    [undo.hidden, idle.hidden] = [!stretch, !hasIdleEnds()];
    fill(labels, chips(context.filter(([path]) => !SHOWN_ELSEWHERE.includes(path)).slice(-MOST_SUGGESTED)));
    fill(verdict, flagBadges(audit.flags), audit.reason && h("span", audit.reason));
  }
  played?.onaudit((found) => {
    audit = found;
    draw();
  });
  draw();
  if (isReadOnly) return h("section.marks", verdict, trimmed);

  const trims = clock ? { t: trimToSelection, i: () => hasIdleEnds() && trim(audit.moving) } : {};
  onKeys({ s: score(1), f: score(0), u: score(null), l: () => input.focus(), ...trims }, signal);
  return h("section.panel.marks", { "aria-label": "Marks" },
    h("div.actions.small", { role: "group", "aria-label": "Outcome" }, Object.values(outcomes)),
    clock && h("div.actions.small", keyed("Trim to selection", "t", trimToSelection), idle, trimmed, undo),
    h("div.actions.small", h("label", "Label", h("kbd", "l"), input), h("datalist", { id: "labels" }, suggested.map((value) => h("option", { value }))), labels),
    verdict);
}
