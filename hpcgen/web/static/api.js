// Requests to the server. Every address is relative, so the page works under any prefix.

import { byId } from "./dom.js";

const TOKEN = `hpcgen token for ${location.pathname}`;

export const token = {
  get: () => localStorage.getItem(TOKEN),
  set: (value) => localStorage.setItem(TOKEN, value),
};

/** A request that failed. Its status is 0 if the server was not reached. */
export class Failure extends Error {
  constructor(status, message, field) {
    super(message);
    this.status = status;
    this.field = field;
  }

  /** Whether trying again later may well succeed. A proxy answers for a server that is down. */
  get isPassing() {
    return [0, 409, 429, 502, 503].includes(this.status);
  }
}

/** Return the response to a request, or throw a Failure. */
export async function request(method, path, { headers, body, signal } = {}) {
  let response;
  try {
    const authorised = { Authorization: `Bearer ${token.get()}`, ...headers };
    response = await fetch(`api/${path}`, { method, headers: authorised, body, signal });
  } catch (error) {
    if (signal?.aborted) throw error;
  }
  const isOffline = !response || response.status === 502;
  byId("offline").hidden = !isOffline;
  if (isOffline) throw new Failure(0, "The server cannot be reached. Try again in a moment.");
  if (response.ok) return response;

  if (response.status === 401) dispatchEvent(new Event("unauthorised"));
  const answer = await response.json().catch(() => ({}));
  const message = typeof answer.detail === "string" ? answer.detail : `The server answered ${response.status}.`;
  throw new Failure(response.status, message, answer.field);
}

/** Send any value as JSON, and return the answer's. */
export async function ask(method, path, value, signal) {
  const sent = value && { headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
  return (await request(method, path, { ...sent, signal })).json();
}
