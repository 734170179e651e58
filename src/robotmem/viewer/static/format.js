// Numbers and times as text.

import { PASS_MARK } from "./rules.js";

const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const FEWEST_DIGITS = 4;
const MOST_DIGITS = 17;
// What sums and products of floats are off by, in single precision too.
const NOISE = 2e-7;
const ROUND_DIGITS = 6;
// A score that is closer than this to 0 or 1 is written as that.
const FINEST_SCORE = 5e-4;

export const whole = (value) => value.toLocaleString("en");

export const counted = (count, one, many = `${one}s`) =>
  `${whole(count)} ${count === 1 ? one : many}`;

export const memoryCount = (count) => counted(count, "memory", "memories");

/** A score or a share: two decimals, and more where those would make it look like 0, the pass mark or 1. */
export function fixed(value) {
  const text = value.toFixed(2).replace("-0.00", "0.00");
  const mark = Number(text);
  if (![0, PASS_MARK, 1].includes(mark) || Math.abs(value - mark) < (mark === PASS_MARK ? NOISE : FINEST_SCORE)) return text;
  return mark ? within(value, Math.abs(value - mark)) : `${Number(value.toPrecision(1))}`;
}

/** So many significant digits, and never fewer than it has before its point and one after. 0.999999998 is 1. */
export function significant(exact, digits) {
  const round = Number(exact.toPrecision(ROUND_DIGITS));
  const value = Math.abs(exact - round) < NOISE * Math.min(1, Math.abs(exact)) ? round : exact;
  const size = Math.abs(value);
  if (!size || !Number.isFinite(size)) return `${value}`;
  const before = size < 1e21 ? Math.floor(Math.log10(size)) + 1 : 0;
  const wanted = digits < FEWEST_DIGITS ? Math.max(digits, before) : Math.max(digits, before + 1);
  const rounded = Number(value.toPrecision(Math.min(wanted, MOST_DIGITS)));
  return size < 1e-4 ? rounded.toExponential() : `${rounded}`;
}

export const number = (value) => significant(value, FEWEST_DIGITS);

/** With the digits that show a difference of `resolution`, such as one pixel of a chart. */
export function within(value, resolution) {
  if (!(resolution > 0) || !Number.isFinite(resolution)) return number(value);
  const decimals = Math.max(0, -Math.floor(Math.log10(resolution)));
  return significant(Number(value.toFixed(Math.min(decimals, 100))), MOST_DIGITS);
}

/** Without the last bits of a sum, which would tell equal means apart. */
const plain = (value) => (Number.isFinite(value) && !Number.isInteger(value) ? Number(value.toPrecision(14)) : value);

/** A function that writes each of `values` with the digits that tell it from its neighbours. */
export function apart(values, fewest = FEWEST_DIGITS) {
  const sorted = [...new Set(values.map(plain))].filter(Number.isFinite).sort((a, b) => a - b);
  const texts = new Map(sorted.map((value, i) => {
    const isAlike = (digits) => [sorted[i - 1], sorted[i + 1]].some((other) =>
      other !== undefined && significant(other, digits) === significant(value, digits));
    let digits = fewest;
    while (digits < MOST_DIGITS && isAlike(digits)) digits++;
    return [value, significant(value, digits)];
  }));
  return (value) => texts.get(plain(value)) ?? significant(value, fewest);
}

/** What is imported without a time is dated at the start of 1970. */
export const moment = (time) => (+new Date(time) ? DATE_AND_TIME.format(new Date(time)) : "undated");

/** A function that writes times between these two as briefly as tells them apart. */
export function timeLabel(first, last) {
  const hours = (new Date(last) - new Date(first)) / 3.6e6;
  const day = { month: "short", day: "numeric" };
  const parts = hours > 24 * 300 ? { dateStyle: "medium" }
    : hours > 24 * 8 ? day
    : hours > 6 ? { ...day, hour: "numeric", minute: "2-digit" }
    : { timeStyle: "medium" };
  const [format, dayFormat] = [parts, day].map((each) => new Intl.DateTimeFormat(undefined, each));
  const isMidnight = (date) => +date === new Date(date).setHours(0, 0, 0, 0);
  return (time) => (!+new Date(time) ? "" : (parts.hour && isMidnight(new Date(time)) ? dayFormat : format).format(new Date(time)));
}

export function duration(from, to) {
  const seconds = Math.max(0, new Date(to) - new Date(from)) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${(seconds / 3600).toFixed(1)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export const axisName = (axis, dimension) => (dimension <= 3 ? "xyz"[axis] : `[${axis}]`);
