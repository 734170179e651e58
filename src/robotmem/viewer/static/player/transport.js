// The scrubber, its buttons and its keys.

import { fill, h, onKeys } from "../dom.js";
import { pick } from "../parts/choices.js";
import { stretchText, timeText } from "./clock.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4, 16];
const LEAPS = 20;

function keysOf(clock) {
  const move = (direction) => ({ shiftKey }) => {
    const before = clock.at;
    clock.pause();
    if (shiftKey) clock.seek(before + (direction * clock.end) / LEAPS);
    if (clock.at === before) clock.step(direction);
  };
  const jump = (time) => () => {
    clock.pause();
    clock.seek(time);
  };
  return {
    " ": () => (clock.isRunning ? clock.pause() : clock.play()),
    ArrowLeft: move(-1),
    ArrowRight: move(1),
    Home: jump(0),
    End: jump(clock.end),
    "[": () => clock.select(clock.at, clock.stretch?.[1] > clock.at ? clock.stretch[1] : clock.end),
    "]": () => clock.select(clock.stretch?.[0] < clock.at ? clock.stretch[0] : 0, clock.at),
    Escape: () => clock.select(),
  };
}

/** `actions` stand beside a selection. The keys work anywhere in the page until `signal` aborts. */
export function transport(clock, actions, signal) {
  const keys = keysOf(clock);
  const { isStamped, end, fps } = clock;
  const toggle = h("button.primary.toggle", { onclick: keys[" "] });
  const scrubber = h("input", {
    type: "range", min: 0, max: end, step: isStamped ? "any" : 1, "aria-label": "Position",
    oninput: () => {
      const time = scrubber.valueAsNumber;
      clock.pause();
      clock.seek(time);
    },
  });
  const [band, readout, selection] = [h("i.band"), h("output.readout", { "aria-live": "off" }), h("span.chosen")];
  const [advice, chosen] = [h("span.hint", "Drag over a curve to select a stretch."), h("span.actions.small", selection, actions)];
  const speeds = SPEEDS.map((speed) => [speed, isStamped || fps ? `${speed}×` : `${speed * clock.rate} steps/s`]);
  const mark = (text, key) => h("button", { onclick: keys[key], title: `The key ${key}` }, text);
  chosen.append(h("button", { onclick: () => clock.zoom(clock.stretch) }, "Zoom"), mark("Clear", "Escape"));
  const zoomOut = h("button", { onclick: () => clock.zoom(null) }, "Zoom out");
  clock.on("zoom", () => (zoomOut.hidden = !clock.zoomed));

  clock.on("run", () => {
    toggle.ariaLabel = clock.isRunning ? "Pause" : "Play";
    toggle.title = `${toggle.ariaLabel} (Space). The arrow keys step, and leap with Shift.`;
  });
  const timeOf = (at) => (isStamped ? [h("b", at.toFixed(3)), ` of ${timeText(end, true)}`]
    : ["step ", h("b", timeText(at)), ` of ${timeText(end)}`, fps && ` · ${(at / fps).toFixed(2)} s`]);
  readout.style.minWidth = `${fill(readout, timeOf(end)).textContent.length - 2}ch`;
  clock.on("move", () => {
    scrubber.value = clock.at;
    scrubber.ariaValueText = fill(readout, timeOf(clock.at)).textContent;
  });
  clock.on("select", () => {
    const [from, to] = (clock.stretch ?? [0, 0]).map((time) => (100 * time) / end);
    Object.assign(band.style, { left: `${from}%`, right: `${100 - to}%` });
    band.hidden = chosen.hidden = !clock.stretch;
    advice.hidden = Boolean(clock.stretch);
    fill(selection, clock.stretch && stretchText(clock.stretch, isStamped));
  });
  const cuts = [h("i.cut"), h("i.cut")];
  clock.on("trim", () => {
    const [from, to] = (clock.kept ?? [0, end]).map((time) => Math.max(0, Math.min(100, (100 * time) / end)));
    Object.assign(cuts[0].style, { left: 0, width: `${from}%` });
    Object.assign(cuts[1].style, { right: 0, width: `${100 - to}%` });
  });

  onKeys(keys, signal);

  return h("div.panel.transport",
    h("div.scrubbing", toggle, h("div.scrubber", h("div", band, cuts), scrubber), readout,
      pick("Speed", speeds, clock.speed, (speed) => (clock.speed = Number(speed)))),
    h("div.selecting", h("span.actions.small", mark("From here", "["), mark("To here", "]"), zoomOut), advice, chosen));
}
