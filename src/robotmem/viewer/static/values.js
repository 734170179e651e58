// Between a value as JSON text and what a person types or reads for it.

const NUMERAL = /^([-+−]?)(\d*)(?:\.(\d*))?(e[-+]?\d+)?$/i;

export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The JSON text for what was typed. 007 is a name, unless it `isBound`, as in "less than 007". */
export function read(typed, isBound = false) {
  if (/^(true|false|null)$/i.test(typed)) return typed.toLowerCase();
  const [, sign, before, after, power = ""] = NUMERAL.exec(typed) ?? [];
  if ((before || after) && (isBound || !/^0\d/.test(before))) {
    const units = before.replace(/^0+/, "") || "0";
    return `${sign && sign !== "+" ? "-" : ""}${units}${after ? `.${after}` : ""}${power}`;
  }
  return parsed(typed) === undefined ? JSON.stringify(typed) : typed;
}

/** A string needs its quotes only if it would otherwise be read as something else. */
export function typeable(json) {
  const value = json.startsWith('"') && parsed(json);
  return value && value === value.trim() && parsed(read(value)) === value ? value : json;
}

const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?$/;

export const dayAfter = (day, days = 1) => new Date(Date.parse(day) + days * 86400e3).toJSON()?.slice(0, 10);

/** "number", "day", "time" or "text" for the JSON of one of those, and otherwise null. */
export function kindOfValue(json) {
  const value = parsed(json);
  if (typeof value !== "string") return typeof value === "number" ? "number" : null;
  const [, day] = TIME.exec(value) ?? [];
  return !day || dayAfter(day, 0) !== day ? "text" : day === value ? "day" : "time";
}
