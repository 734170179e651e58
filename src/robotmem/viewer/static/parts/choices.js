// Choices that a part of a view draws by itself, and keeps in the address.

import { fill, h } from "../dom.js";
import { current, remember } from "../route.js";
import { problem } from "./states.js";

export const MOST_OPTIONS = 100;

/** Those of one figure among several. Its `name` follows each of theirs, as in `way.joints`. */
export function choicesOf(name) {
  return {
    get: (key) => current().params.get(`${key}.${name}`),
    all: (keys) => Object.fromEntries(keys.map((key) => [key, current().params.get(`${key}.${name}`)])),
    set: (changes) =>
      remember(Object.fromEntries(Object.entries(changes).map(([key, value]) => [`${key}.${name}`, value]))),
  };
}

/** A list to choose from, with a [value, text] for each option. One option is no choice. */
export const pick = (label, options, chosen, onchoose) =>
  options.length > 1 && h("select", { "aria-label": label, title: label, onchange: (event) => onchoose(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: `${value}` === `${chosen}` }, text)));

/** One of the numbers below `count`, in steps of `step`. Of too many for a list, it is typed. */
export function pickNumber(label, count, chosen, textOf, onchoose, step = 1) {
  const length = Math.ceil(count / step);
  if (length <= MOST_OPTIONS) return pick(label, Array.from({ length }, (_, i) => [i * step, textOf(i * step)]), chosen, onchoose);
  return h("label", label, h("input.end", {
    type: "number", min: 0, max: count - 1, value: chosen, required: true, "aria-label": label,
    onchange: ({ target }) => target.reportValidity() && onchoose(target.value),
  }));
}

/** As `fill`, and a control that is replaced hands the focus to its successor. */
export function refill(element, ...children) {
  const label = element.contains(document.activeElement) && document.activeElement.ariaLabel;
  fill(element, children);
  if (label) [...element.querySelectorAll("[aria-label]")].find((one) => one.ariaLabel === label)?.focus();
  return element;
}

/**
 * Returns a function that runs `draw`, or shows its fault in `element`. Calls that come during a run
 * become one more run, so a fast scrubber builds no queue, and the last call is always drawn.
 */
export function redrawing(element, draw) {
  let running = null;
  let isStale = false;
  async function run() {
    element.ariaBusy = "true";
    do {
      isStale = false;
      await draw().catch((error) => fill(element, problem(error)));
    } while (isStale);
    element.ariaBusy = "false";
    running = null;
  }
  return () => {
    isStale = true;
    return (running ??= run());
  };
}
