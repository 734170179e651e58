// Numbers and times as text.

const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const whole = (value) => value.toLocaleString("en");

export const counted = (count, one, many = `${one}s`) =>
  `${whole(count)} ${count === 1 ? one : many}`;

export const memoryCount = (count) => counted(count, "memory", "memories");

export const fixed = (value) => value.toFixed(2).replace("-0.00", "0.00");

/** About four significant digits, and never fewer than a number has before its point. */
export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(2);
  return `${Number(size >= 100 ? value.toFixed(1) : value.toPrecision(4))}`;
}

export const moment = (iso) => DATE_AND_TIME.format(new Date(iso));

export function duration(from, to) {
  const seconds = Math.max(0, new Date(to) - new Date(from)) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${(seconds / 3600).toFixed(1)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export const axisName = (axis, dimension) => (dimension <= 3 ? "xyz"[axis] : `[${axis}]`);
