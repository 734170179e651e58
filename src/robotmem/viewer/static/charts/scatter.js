// The map itself: moving, zooming and picking a place, by pointer or keyboard.

import { h } from "../dom.js";
import { extent, fitted, planeGrid } from "./axes.js";
import { colour, disc, line, surface } from "./canvas.js";
import { crossOut, paintDots, paintThings } from "./dots.js";
import { paintPins } from "./pins.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const CLICK_SLACK = 4;
const REST_MS = 200;

/**
 * Without `tallies`, `plane` only says what to fit, and the dots are those that `label` is given.
 * The dots numbered in `outdated` are crossed out. `start` is a view to begin with. `onmove` gets the view once it rests, or null when it is fitted
 * again. `onpick` gets a place, and the size of a pixel.
 */
export function scatter({ plane, tallies, outdated = [], names, start, onmove = () => {}, onpick }) {
  const bounds = [extent(plane, 0, 2), extent(plane, 1, 2)];
  // Until the reader moves the map, it is fitted to whatever size it has.
  let moved = start;
  let whole, x, y;
  let target = null;
  let found = [];
  let things = [];
  let drag = null;
  const view = () => moved ?? whole;

  function paint(pen, width, height) {
    whole = fitted(...bounds, width, height);
    [x, y] = planeGrid(pen, view(), width, height, names);
    if (tallies) paintDots(pen, x, y, plane, tallies);
    paintThings(pen, x, y, things);
    const [text, panel] = ["text", "panel"].map(colour);
    const cross = (a, b, reach) => {
      for (const [ink, thick] of [[panel, 4], [text, 1.5]]) {
        line(pen, [[a - reach, b], [a + reach, b]], ink, thick);
        line(pen, [[a, b - reach], [a, b + reach]], ink, thick);
      }
    };
    for (const dot of outdated) crossOut(pen, x(plane[2 * dot]), y(plane[2 * dot + 1]));
    if (target) {
      pen.globalAlpha = 0.12;
      disc(pen, x(target[0]), y(target[1]), 30, text);
      pen.globalAlpha = 1;
      cross(x(target[0]), y(target[1]), 5);
    }
    paintPins(pen, found.map(([a, b], i) => [x(a), y(b), i + 1]), text);
    if (element.matches(":focus-visible")) cross(x(view().centre[0]), y(view().centre[1]), 9);
  }

  // Browsers refuse an address for each frame of a drag or each notch of a wheel.
  let resting = null;
  function rest() {
    if (resting !== null && element.isConnected) onmove(moved);
    clearTimeout(resting);
    resting = null;
  }

  function show(next) {
    moved = next;
    repaint();
    clearTimeout(resting);
    resting = setTimeout(rest, REST_MS);
  }

  const atOnce = (act) => () => (act(), rest());

  function move(right, up) {
    const { centre, unit } = view();
    show({ centre: [centre[0] + right * unit, centre[1] + up * unit], unit });
  }

  function zoom(factor, fixed = view().centre) {
    const { centre, unit } = view();
    const next = Math.min(Math.max(unit / factor, whole.unit / 1e9), whole.unit * 8);
    show({ centre: centre.map((c, i) => fixed[i] + ((c - fixed[i]) * next) / unit), unit: next });
  }

  const fit = () => show(null);

  const under = (event) => [x.back(event.offsetX), y.back(event.offsetY)];
  const { element, repaint } = surface("scatter", {
    tabindex: 0,
    role: "application",
    "aria-label": "Map. Arrow keys move it, plus and minus zoom, Enter finds what is nearest to its centre.",
    onfocus: () => repaint(),
    onblur: () => repaint(),
    onpointerdown(event) {
      if (event.button) return;
      drag = { at: [event.clientX, event.clientY], isMoving: false };
      element.setPointerCapture(event.pointerId);
    },
    onpointermove({ clientX, clientY }) {
      if (!drag) return;
      const [right, down] = [clientX - drag.at[0], clientY - drag.at[1]];
      if (!drag.isMoving && Math.hypot(right, down) < CLICK_SLACK) return;
      drag = { at: [clientX, clientY], isMoving: true };
      move(-right, down);
    },
    onpointerup(event) {
      if (drag && !drag.isMoving) onpick(under(event), view().unit);
      drag = null;
      rest();
    },
    onpointerleave: rest,
    onkeyup: rest,
    onpointercancel: () => (drag = null),
    onwheel(event) {
      event.preventDefault();
      zoom(Math.exp(-event.deltaY / 400), under(event));
    },
    onkeydown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in ARROWS) move(...ARROWS[event.key].map((d) => d * (event.shiftKey ? 100 : 20)));
      else if (event.key === "+" || event.key === "=") zoom(1.5);
      else if (event.key === "-") zoom(1 / 1.5);
      else if (event.key === "0") fit();
      else if (event.key === "Enter") onpick(view().centre, view().unit);
      else return;
      event.preventDefault();
    },
  }, paint);

  return {
    element,
    buttons: h("div.actions.small",
      h("button", { "aria-label": "Zoom in", onclick: atOnce(() => zoom(1.5)) }, "+"),
      h("button", { "aria-label": "Zoom out", onclick: atOnce(() => zoom(1 / 1.5)) }, "−"),
      h("button", { onclick: atOnce(fit) }, "Fit")),
    label(named) {
      things = named;
      repaint();
    },
    mark(place, nearest) {
      [target, found] = [place, nearest];
      repaint();
    },
  };
}
