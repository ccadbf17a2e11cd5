// The jobs view: starts a sync or a training, and shows each job's progress.

import { badge, byId, count, counted, fill, html, quiet, table } from "./dom.js";
import { call } from "./service.js";

let drawn;

export function progress(job) {
  const { stage = job.state === "queued" ? "Waiting" : "Starting", done, total, note } = job.progress ?? {};
  const bar = html("progress", total ? { value: done, max: total } : {});
  return html("span", {}, bar, [stage, note || (!total && done && count(done))].filter(Boolean).join(": "));
}

const act = (path, body, options) => fill(byId("jobs-outcome"), () => call(path, body, options).then(() => []));

function line(job) {
  const seconds = Math.round((new Date(job.ended) - new Date(job.created)) / 1000);
  const cancel = () => act(`jobs/${job.job}`, undefined, { method: "DELETE" });
  return [
    job.dry_run ? "find links" : job.verb,
    new Date(job.created).toLocaleString(),
    badge(job.state),
    job.error ? html("span", { class: "error" }, job.error) : job.ended ? counted(seconds, "second") : progress(job),
    // The table is drawn anew as jobs go on, perhaps between a press and its release.
    !job.ended && html("button", { onpointerdown: cancel, onclick: cancel }, "Cancel"),
  ];
}

export function showJobs(jobs) {
  byId("busy").hidden = jobs.every((job) => job.ended);
  if (drawn === (drawn = JSON.stringify(jobs))) return;
  const headings = ["Job", "Started", "State", "Progress", ""];
  byId("job-list").replaceChildren(jobs.length ? table(headings, jobs.map(line)) : quiet("No job has been run."));
}

byId("sync").onclick = () => act("sync", {});
byId("start").onsubmit = (event) => (event.preventDefault(), act("train", { time: byId("time").value || null }));
