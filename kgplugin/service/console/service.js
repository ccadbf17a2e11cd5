// Calls the service, and asks for a token when it wants one.

import { byId } from "./dom.js";

let askingForToken;

export function askForToken() {
  askingForToken ??= new Promise((resolve) => {
    byId("login").showModal();
    byId("login").oncancel = (event) => event.preventDefault();
    byId("login-form").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", byId("token").value.trim());
      byId("token").value = "";
      byId("login").close();
      askingForToken = undefined;
      resolve();
    };
  });
  return askingForToken;
}

export async function call(path, body, { method = body ? "POST" : "GET", signal } = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw new Error(signal?.aborted ? "Stopped." : "The service does not answer. Check that it is running.");
  });
  if (response.status === 401) {
    await askForToken();
    return call(path, body, { method, signal });
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  const reply = await (isJson ? response.json() : response.text());
  if (!response.ok) throw new Error(reply.error ?? `The service answered with status ${response.status}.`);
  return reply;
}

/** Waits for a job, and gives it when it is done. */
export async function finished(job, onProgress) {
  while (!job.ended) {
    onProgress(job);
    job = await call(`jobs/${job.job}?wait=0.4`);
  }
  if (job.state !== "done") throw new Error(job.error ?? "The job was cancelled.");
  return job;
}

/** Gives a function from an id to the most readable thing to call it. */
export async function namer(ids) {
  const { names } = await call("names", { ids: [...new Set(ids)].slice(0, 10_000) });
  return (id) => (Object.hasOwn(names, id) ? names[id] : id);
}
