// Follows the service's status, and keeps the open view up to date with it.

import { byId, count } from "./dom.js";
import { showJobs } from "./jobs.js";
import { refreshModel } from "./model.js";
import { refreshQuery } from "./query.js";
import { refreshReview } from "./review.js";
import { askForToken, call } from "./service.js";

const VIEWS = { query: refreshQuery, review: refreshReview, model: refreshModel, jobs: () => {} };
const shownVersions = {};
let timer;

function advice({ fault, hash, model }) {
  if (fault) return `The newest version cannot be loaded, so the one before it is answering. ${fault}`;
  if (!hash) return "There is no graph yet. Sync one under Jobs, or with `kgplugin sync SOURCE`.";
  return model ? "" : "There is no model yet, so only stored rows can be shown. Train one under Jobs.";
}

function announce(text) {
  byId("banner").textContent = text;
  byId("banner").hidden = !text;
}

async function refresh() {
  const view = Object.keys(VIEWS).find((name) => `#${name}` === location.hash) ?? "query";
  for (const name of Object.keys(VIEWS)) byId(`${name}-view`).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  try {
    const status = await call("status");
    const sizes = status.hash && `${count(status.entities)} entities · ${count(status.triples)} links`;
    const parts = [sizes, status.model && `model ${status.model}`];
    byId("summary").textContent = parts.filter(Boolean).join(" · ");
    byId("unlock").hidden = status.may_write;
    document.body.classList.toggle("read-only", !status.may_write);
    announce(advice(status));
    showJobs(status.jobs);
    if (shownVersions[view] !== (shownVersions[view] = status.version)) await VIEWS[view](status);
  } catch (error) {
    delete shownVersions[view];
    announce(error.message);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, view === "jobs" ? 500 : 2000);
}

byId("unlock").onclick = () => askForToken().then(refresh);
addEventListener("hashchange", refresh);
refresh();
