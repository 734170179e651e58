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

/** Such as 0,9 or 12 N. As a bound it would be compared by the alphabet, which only suits a date. */
export const isAlmostNumber = (typed) =>
  /^[-+−]?[.,]?\d/.test(typed) && !/^\d{4}-\d\d/.test(typed) && read(typed, true).startsWith('"');
