// The model view: the models, and the default one's evaluation.

import { byId, fill, html, problem, quiet, table } from "./dom.js";
import { progress } from "./jobs.js";
import { call, finished } from "./service.js";

function line(model) {
  const use = () => call("models", { use: model.model }).catch((error) => byId("models").append(problem(error)));
  return [
    model.model,
    model.kind,
    model.validation_mrr?.toFixed(3),
    model.calibrated ? "yes" : "no",
    new Date(model.trained).toLocaleString(),
    model.default ? "the default" : html("button", { class: "changes", onclick: use }, "Make the default"),
  ];
}

async function report(status) {
  const isUsable = (job) => job.verb === "evaluate" && job.version === status.version && job.state !== "cancelled";
  const started = status.jobs.find(isUsable) ?? (await call("evaluate", {}));
  const job = await finished(started, (now) => byId("quality").replaceChildren(progress(now)));
  const srcdoc = await call(`jobs/${job.job}/report`);
  const fit = ({ target }) => (target.height = target.contentDocument.documentElement.offsetHeight + 8);
  return html("iframe", { title: "Evaluation", sandbox: "allow-same-origin", srcdoc, onload: fit });
}

export async function refreshModel(status) {
  const { rows } = await call("models");
  const headings = ["Model", "Kind", "Validation MRR", "Calibrated", "Trained", ""];
  byId("models").replaceChildren(rows.length ? table(headings, rows.map(line)) : quiet("None has been trained."));
  if (rows.length) fill(byId("quality"), () => report(status));
}
