// The monitor's score at each step, from the audit of the collection's episodes.

import { read } from "../api.js";
import { curveChart } from "../charts/curves.js";
import { fill, h } from "../dom.js";
import { choicesOf, pick, redrawing } from "../parts/choices.js";
import { steer } from "./figures.js";

// An audit reads a series of every episode, which would take too long for such as point clouds.
const WIDEST = 512;

/** The paths that episodes can be compared by. What the robot senses comes first. */
export const auditable = (tracks) => tracks.filter(({ kind, width }) => kind === "curves" && width <= WIDEST).map(({ path }) => path)
  .sort((a, b) => /state|obs/i.test(b) - /state|obs/i.test(a));

/** `path` is the series to start with. Unless it `isAutomatic`, it waits for a click. `onaudit` gets the verdict. */
export function monitorFigure({ memory_id, clock }, paths, { path, isAutomatic, onaudit }) {
  const choices = choicesOf("monitor");
  const chosen = () => [choices.get("by"), path, paths[0]].find((one) => paths.includes(one));
  const body = h("div");
  let [drawn, verdict] = [null, null];
  const follow = () => {
    drawn?.mark(clock.at);
    drawn?.select(clock.stretch);
  };
  function draw() {
    if (!verdict?.curves) return;
    const [{ low, high = low }] = verdict.curves.series;
    const upward = [Math.min(0, ...low), Math.max(0, ...high)];
    drawn = curveChart(verdict.curves, "the monitor's score",
      { hidden: new Set(), across: clock.zoomed ?? [0, clock.end], upward, isStamped: clock.isStamped, alarm: 0 });
    steer(clock, drawn);
    follow();
    fill(body, drawn.element, h("footer.hint", "How unlike the other episodes each step is. Above 0, the monitor raises an alarm."));
  }
  const load = redrawing(body, async () => {
    fill(body, h("p.hint", "Comparing with the other episodes…"));
    verdict = await read("verdict", { memory_id, audit: chosen() });
    onaudit(verdict);
    fill(body, h("p.hint", "There are too few episodes like this one to judge it by."));
    draw();
  });
  for (const type of ["move", "select"]) clock.on(type, follow);
  clock.on("zoom", draw);
  if (isAutomatic || choices.get("by")) load();
  else fill(body, h("button", { onclick: load }, "Compare with the other episodes"));
  function choose(by) {
    choices.set({ by });
    load();
  }
  return h("figure.panel.monitor",
    h("header", h("h2", "Monitor"), h("div.actions.small", pick("Judge by", paths.map((one) => [one, `by ${one}`]), chosen(), choose))), body);
}
