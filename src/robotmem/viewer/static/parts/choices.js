// Choices that a part of a view draws by itself, and keeps in the address.

import { fill, h } from "../dom.js";
import { current, remember } from "../route.js";
import { problem } from "./states.js";

/** Those of one figure among several. Its `name` follows each of theirs, as in `way.joints`. */
export function choicesOf(name) {
  return {
    get: (key) => current().params.get(`${key}.${name}`),
    set: (changes) =>
      remember(Object.fromEntries(Object.entries(changes).map(([key, value]) => [`${key}.${name}`, value]))),
  };
}

/** A list to choose from, with a [value, text] for each option. One option is no choice. */
export const pick = (label, options, chosen, onchoose) =>
  options.length > 1 && h("select", { "aria-label": label, title: label, onchange: (event) => onchoose(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: `${value}` === `${chosen}` }, text)));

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
