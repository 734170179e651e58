// Where the player stands, what is selected, and whether it runs.

import { whole } from "../format.js";
import { current, remember } from "../route.js";

const USUAL_RATE = 20;

/** Times are steps, or seconds if there are `moments`. It sends "move", "select", "zoom", "trim" and "run". */
export class Clock extends EventTarget {
  #frame = null;

  constructor({ end, moments, fps }) {
    super();
    const { params } = current();
    const given = (name) => (Number.isFinite(parseFloat(params.get(name))) ? this.snapped(parseFloat(params.get(name))) : null);
    Object.assign(this, { end, moments, fps, isStamped: Boolean(moments), rate: moments ? 1 : fps ?? USUAL_RATE });
    this.speed = Number(params.get("speed")) > 0 ? Number(params.get("speed")) : 1;
    this.stretch = given("from") !== null && given("from") < given("to") ? [given("from"), given("to")] : null;
    const [start, stop] = params.getAll("zoom").map(Number);
    this.zoomed = start < stop ? [start, stop] : null;
    this.at = given("at") ?? this.stretch?.[0] ?? 0;
  }

  get isRunning() {
    return this.#frame !== null;
  }

  /** Calls `listener` now, and at each such event until `signal` aborts. */
  on(type, listener, signal) {
    this.addEventListener(type, listener, { signal });
    return listener();
  }

  /** The nearest time at which there is a row. */
  snapped(time) {
    return this.moments ? this.moments[this.#placeOf(time)] : Math.max(0, Math.min(this.end, Math.round(time)));
  }

  #placeOf(time) {
    const before = Math.max(0, this.moments.findLastIndex((moment) => moment <= time));
    return this.moments[before + 1] - time < time - this.moments[before] ? before + 1 : before;
  }

  seek(time) {
    const at = this.snapped(time);
    if (at === this.at) return;
    this.at = at;
    this.dispatchEvent(new Event("move"));
  }

  /** By so many steps, or messages of any topic. */
  step(count) {
    this.seek(this.moments ? this.moments[this.#placeOf(this.at) + count] ?? this.at : this.at + count);
  }

  /** Two times in any order. Without two that differ, nothing is selected. */
  select(...times) {
    const [from, to] = times.map((time) => this.snapped(time)).sort((a, b) => a - b);
    this.stretch = from < to ? [from, to] : null;
    this.dispatchEvent(new Event("select"));
  }

  /** The curves then show only these times, or with null all. */
  zoom(stretch) {
    this.zoomed = stretch;
    this.dispatchEvent(new Event("zoom"));
  }

  /** What an export keeps, or null for all. */
  trim(stretch) {
    this.kept = stretch;
    this.dispatchEvent(new Event("trim"));
  }

  /** To the end of the selection if it stands in that, and else to the end. */
  play() {
    const isWithin = this.stretch && this.at >= this.stretch[0] && this.at <= this.stretch[1];
    const [from, to] = isWithin ? this.stretch : [0, this.end];
    if (this.at >= to) this.seek(from);
    let [time, before] = [this.at, performance.now()];
    const advance = () => {
      const now = performance.now();
      // A hidden tab gets no frames, and should not come back to the end.
      time += (Math.min(now - before, 250) / 1000) * this.rate * this.speed;
      before = now;
      const at = Math.min(time, to);
      this.seek(this.moments?.findLast((moment) => moment <= at) ?? Math.floor(at));
      if (time < to) this.#frame = requestAnimationFrame(advance);
      else {
        this.pause();
        this.save();
      }
    };
    this.#frame = requestAnimationFrame(advance);
    this.dispatchEvent(new Event("run"));
  }

  pause() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    this.dispatchEvent(new Event("run"));
  }

  /** Not at each move: browsers ignore a page that rewrites its address many times a second. */
  save() {
    const [from, to] = this.stretch ?? [];
    remember({ at: this.at || (this.stretch ? 0 : null), from, to, zoom: this.zoomed, speed: this.speed === 1 ? null : this.speed });
  }
}

export const timeText = (time, isStamped) => (isStamped ? `${time.toFixed(3)} s` : whole(time));

export const stretchText = ([from, to], isStamped) =>
  `${isStamped ? "" : "steps "}${timeText(from, isStamped)} to ${timeText(to, isStamped)}`;
