// The query view: examples, the editor and the results.

import { closeCompletions } from "./completion.js";
import { badge, byId, count, fill, html, quiet, scoreBar, table } from "./dom.js";
import { showEvidence } from "./evidence.js";
import { call, namer } from "./service.js";

const MOST_SHOWN = 500;
const editor = byId("editor");
let examples = [];
let language;
let running;

function cell(value, name) {
  if (typeof value === "string") return html("span", { title: value }, name(value));
  return value === null ? html("span", { class: "quiet" }, "null") : JSON.stringify(value);
}

async function results(reply) {
  const columns = reply.columns.filter((column) => !["_score", "_predicted", "_evidence"].includes(column));
  // However many rows are stored, the predicted ones stay in view.
  const seen = { true: 0, false: 0 };
  const rows = reply.rows.filter((row) => ++seen[row._predicted] <= MOST_SHOWN);
  const name = await namer(rows.flatMap((row) => columns.map((column) => row[column])).filter((v) => typeof v === "string"));
  const lines = rows.map((row) => [
    ...columns.map((column) => cell(row[column], name)),
    badge(row._predicted ? "predicted" : "stored"),
    row._score !== null && row._score < 1 && scoreBar(row._score),
  ]);
  const grid = table([...columns, "", "score"], lines, (place) => showEvidence(byId("evidence"), rows[place]._evidence, reply.model));
  grid.tBodies[0].rows[Math.max(0, rows.findIndex((row) => row._predicted))]?.click();
  return [
    rows.length ? grid : quiet("No rows."),
    rows.length < reply.rows.length && quiet(`Only the first ${MOST_SHOWN} stored and predicted rows are shown.`),
    reply.notes.map(quiet),
  ];
}

/** Runs the editor's query, or else a question, whose query then goes into the editor. */
async function run(question) {
  closeCompletions();
  running?.abort();
  const { signal } = (running = new AbortController());
  const [started, floor] = [performance.now(), byId("min-score").value];
  const body = { top: byId("top").disabled ? 0 : +byId("top").value, min_score: floor ? +floor : null };
  byId("outcome").replaceChildren("Running… ", html("button", { type: "button", onclick: () => running.abort() }, "Stop"));
  fill(byId("evidence"), () => []);
  let outcome = "";
  await fill(byId("results"), async () => {
    const asked = question ? { question, language } : { text: editor.value };
    const reply = await call(question ? "ask" : "query", { ...asked, ...body }, { signal });
    if (question) editor.value = reply.query;
    const guesses = reply.rows.filter((row) => row._predicted).length;
    const time = Math.round(performance.now() - started);
    outcome = `${count(reply.rows.length - guesses)} stored and ${count(guesses)} predicted, in ${count(time)} ms`;
    return results(reply);
  });
  if (running.signal === signal) byId("outcome").textContent = outcome;
}

function tryExample(example) {
  editor.value = example[language];
  run();
}

function speak(chosen) {
  const shown = examples.find((example) => example[language] === editor.value);
  language = chosen;
  for (const button of byId("languages").children) button.setAttribute("aria-pressed", button.value === language);
  if (shown) editor.value = shown[language];
}

export async function refreshQuery(status) {
  if (!status.hash) return;
  examples = (await call("examples")).rows;
  speak(language ?? (examples[0]?.sparql.includes("://") ? "sparql" : "cypher"));
  const item = (example) => html("li", {}, html("button", { onclick: () => tryExample(example) }, example.title));
  byId("examples").replaceChildren(...examples.map(item));
  byId("top").disabled = !status.model;
  if (!editor.value && examples.length) tryExample(examples[1] ?? examples[0]);
}

for (const button of byId("languages").children) button.onclick = () => speak(button.value);
byId("ask").onsubmit = (event) => (event.preventDefault(), run());
byId("words").onsubmit = (event) => (event.preventDefault(), run(byId("question").value));
editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("ask").requestSubmit();
});
