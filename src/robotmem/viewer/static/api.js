// Calls to the server. Addresses are relative, so they carry the page's token.

async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("The viewer does not answer. Start robotmem view again, and open its address.");
  }
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Error(`${await response.text()} (${response.status})`);
  }
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { conflicts: answer.conflicts, paths: answer.paths });
  return answer;
}

let turn = 0;

/** The reads of a view that was left never end, so that it does nothing more to the page or its address. */
export const abandonReads = () => void turn++;

export function read(name, parameters = {}) {
  const asked = turn;
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return request(`api/${name}?${new URLSearchParams(given)}`).finally(() => asked !== turn && new Promise(() => {}));
}

/** With `keepalive`, it outlasts the page. */
export function edit(name, body, { keepalive = false } = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(`api/${name}`, { method: "POST", headers, keepalive, body: JSON.stringify(body) });
}

export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}
