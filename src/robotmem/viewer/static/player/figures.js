// A camera, curves, texts or a route, which follow the clock until their `signal` aborts.

import { read } from "../api.js";
import { columnPick, curveChart, curveLegend, curveNotes, hiddenIn, spanText } from "../charts/curves.js";
import { imageNotes, picture, probe, SCALE, scalePicks } from "../charts/images.js";
import { axisPicks, routeChart, routeNotes } from "../charts/route.js";
import { fill, h } from "../dom.js";
import { whole } from "../format.js";
import { choicesOf, pick, redrawing, refill } from "../parts/choices.js";

const LEAST_DRAG = 4;

const figure = (title, summary, actions, ...content) =>
  h("figure.panel", h("header", h("h2", title), summary && h("span.hint", summary), actions), content);

const nothingAt = (clock) => (clock.isStamped ? "no message yet" : "none at this step");

/** A frame of `path` for each call of `load`, at the time that `timeOf` gives then. */
export function screen(memory_id, path, timeOf, onframe = () => {}) {
  const element = h("div.screen");
  const load = redrawing(element, async () => {
    const asked = { memory_id, path, at: timeOf(), ...choicesOf(path).all(SCALE) };
    const frame = await read("frame", asked);
    const { row, file, images } = frame;
    const label = `Frame ${row} of ${path}`;
    const shown = file ? h("img.picture", { src: file, alt: label }) : images && picture(images, images.frames[0].pixels, label, 480);
    // An image that is put in before it is decoded flickers.
    if (file) await shown.decode().catch(() => Promise.reject(new Error(`${label} is damaged.`)));
    element.classList.toggle("blank", !shown);
    if (shown) element.style.setProperty("--shape", shown.style.aspectRatio || shown.naturalWidth / shown.naturalHeight);
    fill(element, shown ?? h("span.hint", "No frame at this time."));
    onframe(frame, shown, async () => (await read("frame", { ...asked, with_values: true })).images.frames[0].values);
  });
  return { element, load };
}

export async function cameraFigure({ memory_id, clock, signal }, { path, summary }) {
  const choices = choicesOf(path);
  const [notes, number, actions] = [h("footer"), h("p.hint.summary", summary), h("div.actions.small")];
  const { element, load } = screen(memory_id, path, () => clock.at, ({ row, images }, shown, valuesOf) => {
    fill(number, row !== null && clock.isStamped && `Frame ${whole(row)} · `, summary);
    if (!images?.scale) return;
    const readout = h("span.hint.probe");
    if (!images.is_colour) probe(shown, images, valuesOf, readout);
    fill(notes, imageNotes(images), readout);
    const offer = () => refill(actions, scalePicks(images, choices, (changes) => {
      choices.set(changes);
      if ("is_linear" in changes) offer();
      load();
    }));
    if (!actions.childElementCount) offer();
  });
  await clock.on("move", load, signal);
  return figure(path, null, actions, element, number, notes);
}

/** A click seeks, and a drag selects. */
export function steer(clock, { chart, timeAt }, ondrag = () => {}) {
  let down = null;
  const isDrag = (event) => Math.abs(event.clientX - down.clientX) >= LEAST_DRAG;
  const on = (type, listener) => chart.over.addEventListener(type, listener);
  on("pointerdown", (event) => {
    if (event.button) return;
    down = { clientX: event.clientX, time: timeAt(event) };
    chart.over.setPointerCapture(event.pointerId);
  });
  on("pointermove", (event) => {
    if (!down || !isDrag(event)) return;
    clock.pause();
    ondrag();
    clock.select(down.time, timeAt(event));
    clock.seek(timeAt(event));
  });
  on("pointerup", (event) => {
    if (!down) return;
    clock.pause();
    clock.seek(isDrag(event) ? Math.min(down.time, timeAt(event)) : timeAt(event));
  });
  on("lostpointercapture", () => (down = null));
}

/** `readers` is told which column comes first, and how to write the row at the clock's time. */
export async function curvesFigure({ memory_id, clock, signal, readers, onhide, ondrag }, { path, summary }) {
  const choices = choicesOf(path);
  const [body, actions] = [h("div"), h("div.actions.small")];
  let drawn;
  const follow = () => {
    drawn?.mark(clock.at);
    drawn?.select(clock.stretch);
  };
  const load = redrawing(body, async () => {
    const [start, end] = clock.zoomed ?? [0, clock.end];
    const { curves } = await read("curves", { memory_id, path, first: choices.get("first"), start, end });
    drawn = curveChart(curves, path, { hidden: hiddenIn(choices), across: [start, end], isStamped: clock.isStamped });
    const legend = curveLegend(curves, drawn, choices, onhide);
    const notes = curveNotes(curves);
    steer(clock, drawn, () => ondrag(path));
    follow();
    refill(actions, columnPick(curves, (first) => {
      choices.set({ first });
      load();
      onhide();
    }));
    fill(body, drawn.element, h("footer", legend.element, notes.some(Boolean) && h("span.hint", notes)));
    const textOf = (cell) => (Array.isArray(cell) ? spanText([cell[0]], cell) : cell);
    await readers.add(path, curves.first, signal, (row) => legend.write(row?.map(textOf) ?? curves.series.map(() => "–")));
  });
  for (const type of ["move", "select"]) clock.on(type, follow, signal);
  await clock.on("zoom", load, signal);
  return figure(path, summary, actions, body);
}

export async function textFigure({ clock, signal, readers }, { path, summary }) {
  const text = h("p.code.said");
  await readers.add(path, 0, signal, (row) => fill(text, row ?? h("span.hint", nothingAt(clock))));
  return figure(path, summary, null, text);
}

/** `places` are the paths that can be a route, each with whether its name says that it is one. */
export async function routeFigure({ memory_id, clock }, places) {
  const choices = choicesOf("route");
  const [body, actions] = [h("div"), h("div.actions.small")];
  let drawn;
  const follow = () => {
    drawn?.mark(clock.at);
    drawn?.select(clock.stretch);
  };
  function choose(changes) {
    choices.set(changes);
    load();
  }
  function onpick(time) {
    clock.pause();
    clock.seek(time);
  }
  const load = redrawing(body, async () => {
    const [path, isPlace] = places.find(([one]) => one === choices.get("of")) ?? places[0];
    const asked = { memory_id, path, way: "route", across: choices.get("across"), up: choices.get("up") };
    const { route } = await read("curves", asked);
    drawn = routeChart(route, `Route of ${path}`, { onpick });
    follow();
    const notes = [!isPlace && "Two columns of a series that is not named as a place. ", ...routeNotes(route)];
    refill(actions,
      pick("Route of", places.map(([one]) => [one, one]), path, (of) => choose({ of, across: null, up: null })) || h("code.hint", path),
      axisPicks(route, choose));
    fill(body, drawn.element, notes.some(Boolean) && h("footer", h("span.hint", notes)));
  });
  for (const type of ["move", "select"]) clock.on(type, follow);
  await load();
  return figure("Route", null, actions, body);
}

/** The rows of all curves and texts at the clock's time come in one answer. */
export function rowReaders(memory_id, clock) {
  const readers = new Map();
  const element = h("div.faults");
  const load = redrawing(element, async () => {
    const asked = [...readers].filter(([, { signal }]) => !signal.aborted);
    if (!asked.length) return;
    const firsts = JSON.stringify(Object.fromEntries(asked.map(([path, { first }]) => [path, first])));
    const rows = await read("rows", { memory_id, at: clock.at, firsts });
    for (const [path, { write }] of asked) write(rows[path]);
    fill(element);
  });
  clock.addEventListener("move", load);
  function add(path, first, signal, write) {
    readers.set(path, { first, signal, write });
    return load();
  }
  return { element, add };
}
