// Calls to the server. Addresses are relative, so they carry the page's token.

// The page's names for the server's arguments. `path` is a figure's, except in Evidence.
const LABELS = {
  by: "Against", category: "Category", chart: "Chart", collection: "Collection", confidence: "Confidence", content: "Text",
  context: "Context", context_filter: "Filter", field: "Place", half_life: "Half-life", insight: "Text", labels: "Labels",
  memory_id: "Memory", min_confidence: "Confidence", motion: "Selection", order_by: "Sort by", outcome_score: "Outcome",
  query: "Query", reason: "Reason", session_id: "Episode", since: "From", success: "Colour", tags: "Tags", until: "To",
  audit: "Audit", n: "Number of results", offset: "Page", path: "Series", evidence: { path: "Mean of" },
};

/** A refusal begins with an argument and the keys within it, as in `context_filter["a"]["$gt"]: expected …`. */
function inOwnWords(message, call) {
  const [place, name, keys] = /^(\w+)((?:\[[^\]]*\]|\.\w+)*): /.exec(message) ?? [];
  const label = LABELS[call]?.[name] ?? LABELS[name];
  const named = [...(keys ?? "").matchAll(/\["([^$][^\]]*|\$session\.[^\]]*)"\]/g)].map(([, key]) => key).join(".");
  return (typeof label === "string" ? `${label}${named && ` (${named})`}: ${message.slice(place.length)}` : message)
    .replace(/ \((?:str|int|float|list|dict|bool|NoneType)\)(?=\.)/, "")
    .replace(/\bcontext_filter\b/g, "a filter")
    // Advice about a Python call is of no use here.
    .replace(/(?<=\.) [A-Z][a-z ]+ [a-z]+_[a-z]+(?:\(.*\))?\.$/, "");
}

async function request(call, query, options) {
  let response;
  try {
    response = await fetch(`api/${call}${query}`, options);
  } catch {
    throw new Error("The viewer does not answer. Start robotmem view again, and open its address.");
  }
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Error(`${await response.text()} (${response.status})`);
  }
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(inOwnWords(answer.error, call)), { conflicts: answer.conflicts });
  return answer;
}

let turn = 0;

/** The reads of a view that was left never end, so that it does nothing more to the page or its address. */
export const abandonReads = () => void turn++;

export function read(name, parameters = {}) {
  const asked = turn;
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return request(name, `?${new URLSearchParams(given)}`).finally(() => asked !== turn && new Promise(() => {}));
}

/** With `keepalive`, it outlasts the page. */
export function edit(name, body, { keepalive = false } = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(name, "", { method: "POST", headers, keepalive, body: JSON.stringify(body) });
}

export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}
