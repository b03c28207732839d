// Requests to `kdp map`, and the token that they carry.
//
// Paths are relative, so that a reverse proxy may serve the page under any path.

export class Refusal extends Error {
  constructor({ type, title, detail }) {
    super(detail);
    this.kind = type.split(":").pop();
    this.title = title;
  }
}

async function send(path, options) {
  let response, body;
  try {
    response = await fetch(path, options);
    body = await response.json();
  } catch {
    const detail = "kdp map has stopped, or cannot be reached. If you start it again, open the link that it prints";
    throw new Refusal({ type: "stopped", title: "The map does not answer", detail });
  }
  if (!response.ok) throw new Refusal(body);
  return body;
}

// A ticket buys a token for this tab and this run. A named token outlasts both.
async function redeem(ticket) {
  const reply = await send("ticket", { method: "POST", body: ticket }).catch(() => null);
  if (reply) sessionStorage.setItem("token", reply.token);
  return Boolean(reply);
}

export const token = () => sessionStorage.getItem("token") ?? localStorage.getItem("token");

export async function signInByLink() {
  const ticket = location.hash.slice(1);
  if (!ticket) return;
  history.replaceState(null, "", location.pathname);
  await redeem(ticket); // If it is spent, this tab may still hold the token.
}

export async function signIn(linkOrToken) {
  const secret = linkOrToken.trim().split("#").pop();
  signOut();
  // A header cannot carry every character, and no token has one that this changes.
  if (!(await redeem(secret))) localStorage.setItem("token", encodeURIComponent(secret.toWellFormed()));
}

export function signOut() {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem("token");
}

// Return the reply and null, or null and the refusal.
export async function call(method, name, node, body) {
  const path = `api/${name}${node ? `?${new URLSearchParams({ node })}` : ""}`;
  const headers = { Authorization: `Bearer ${token()}` };
  try {
    return [await send(path, { method, headers, body: JSON.stringify(body) }), null];
  } catch (error) {
    if (error instanceof Refusal) return [null, error];
    throw error;
  }
}
