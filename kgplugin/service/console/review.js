// The review view: proposed links to tick and write, and writes to undo.

import { byId, count, counted, fill, html, quiet, scoreBar, table } from "./dom.js";
import { showEvidence } from "./evidence.js";
import { progress } from "./jobs.js";
import { call, finished, namer } from "./service.js";

const MOST_LISTED = 500;
let listed = { links: [] };

const ticked = () => listed.links.filter(({ box }) => box.checked);

function tick() {
  for (const action of ["write", "accept", "reject"]) byId(action).disabled = !ticked().length;
}

/** Runs a job, and says how it went. */
function perform(verb, body, describe) {
  const place = byId("review-outcome");
  return fill(place, async () => {
    const job = await finished(await call(verb, body), (now) => place.replaceChildren(progress(now))).finally(showRuns);
    return describe(job.result);
  });
}

async function showProposals({ rows, total, model, notes }) {
  const name = await namer(rows.flatMap((row) => [row.head, row.relation, row.tail]));
  const box = (label, onchange) => html("input", { type: "checkbox", "aria-label": label, onchange });
  listed = { model, links: rows.map((row) => ({ ...row, box: box("Write this link", tick) })) };
  const tickAll = ({ target }) => (listed.links.forEach(({ box }) => (box.checked = target.checked)), tick());
  const lines = listed.links.map((link) => [link.box, name(link.head), name(link.relation), name(link.tail), scoreBar(link.score)]);
  const choose = (place) => showEvidence(byId("review-evidence"), [{ ...rows[place], predicted: true }], model);
  const grid = table([box("Tick all", tickAll), "Head", "Relation", "Tail", "Score"], lines, choose);
  fill(byId("review-evidence"), () => []);
  byId("proposals").replaceChildren(...(rows.length ? [grid, ...notes.map(quiet)] : [quiet("No new link reaches that score. Try a lower one.")]));
  grid.tBodies[0].rows[0]?.click();
  tick();
  return rows.length < total ? `The best ${count(rows.length)} of ${count(total)} links.` : `${counted(total, "link")}.`;
}

function showRuns() {
  const undo = (run) => perform("undo", { run }, (result) => `Removed ${counted(result.removed, "link")}.`);
  const line = ({ run, model, links, target, undone }) => [
    ...[run, model, count(links), target],
    undone ? "undone" : html("button", { class: "changes", onclick: () => undo(run) }, "Undo"),
  ];
  return fill(byId("runs"), async () => {
    const { rows } = await call("runs");
    return rows.length ? table(["Run", "Model", "Links", "Target", ""], rows.map(line)) : quiet("Nothing has been written.");
  });
}

export async function refreshReview(status) {
  showRuns();
  if (!status.hash) return;
  const [relations, chosen] = [Object.keys((await call("info")).triples_by_relation), byId("relation").value];
  const name = await namer(relations);
  const options = relations.map((id) => html("option", { value: id, selected: id === chosen }, name(id)));
  byId("relation").replaceChildren(html("option", { value: "" }, "all"), ...options);
}

byId("propose").onsubmit = (event) => {
  event.preventDefault();
  const [relation, min_score] = [byId("relation").value || null, +byId("review-score").value];
  perform("write", { relation, min_score, dry_run: true, limit: MOST_LISTED }, showProposals);
};

byId("write").onclick = () => {
  const links = ticked();
  const body = { model: listed.model, links: links.map((link) => [link.head, link.relation, link.tail]) };
  byId("write").disabled = true;
  perform("write", body, (result) => {
    links.forEach(({ box }) => (box.checked = false));
    return [`Wrote ${counted(result.written, "link")}.`, ...result.notes].join(" ");
  }).then(tick);
};

for (const verb of ["accept", "reject"]) {
  byId(verb).onclick = () =>
    fill(byId("review-outcome"), async () => {
      const links = ticked();
      links.forEach(({ box }) => (box.checked = false));
      tick();
      for (const { head, relation, tail, box } of links) {
        await finished(await call(verb, { head, relation, tail }), (now) => byId("review-outcome").replaceChildren(progress(now)));
        box.closest("tr").remove();
        listed.links = listed.links.filter((link) => link.box !== box);
      }
      return `${counted(links.length, "link")} ${verb}ed.`;
    });
}
