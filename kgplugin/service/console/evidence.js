// Shows the edges behind a row, and what speaks for the predicted ones.

import { count, figure, fill, html, quiet } from "./dom.js";
import { drawing } from "./drawing.js";
import { call, namer } from "./service.js";

const [MOST_DRAWN, MOST_EXPLAINED, MOST_SUPPORT] = [24, 3, 5];

const keyOf = (edge) => JSON.stringify([edge.head, edge.relation, edge.tail]);

async function explained({ head, relation, tail }, model) {
  return (await call("predict", { head, relation, tail, model, explain: true })).rows[0].explanation;
}

/** Whole paths of the surest rules, for as long as the picture stays readable. */
function support(explanations, shown) {
  const found = new Map();
  for (const rule of explanations.flatMap((explanation) => explanation.rules)) {
    const edges = (rule.paths[0]?.edges ?? []).filter((edge) => edge.tail && !shown.has(keyOf(edge)));
    if (found.size + edges.length <= MOST_SUPPORT) edges.forEach((edge) => found.set(keyOf(edge), edge));
  }
  return [...found.values()];
}

function reasons(link, { summary, rules, similar }, name) {
  const backing = (rule) => (rule.support === null ? "" : `, from ${count(rule.support)} stored links`);
  const item = (title, detail) => html("li", {}, title, html("span", { class: "quiet" }, detail));
  return [
    html("p", {}, html("strong", {}, `${name(link.head)} → ${name(link.relation)} → ${name(link.tail)}. `), summary),
    html(
      "ul",
      { class: "reasons" },
      rules.map((rule) =>
        item(html("code", {}, rule.rule), `Confidence ${figure(rule.confidence)}${backing(rule)}`),
      ),
      similar.map((peer) => item(html("div", {}, peer.text), `Similarity ${figure(peer.similarity)}`)),
    ),
  ];
}

export function showEvidence(place, evidence, model) {
  return fill(place, async () => {
    const heading = html("h2", {}, "Evidence");
    const edges = [...new Map(evidence.map((edge) => [keyOf(edge), edge])).values()].slice(0, MOST_DRAWN);
    if (!edges.length) return [heading, quiet("No link lies behind this row.")];
    const guesses = edges.filter((edge) => edge.predicted).slice(0, MOST_EXPLAINED);
    const explanations = await Promise.all(guesses.map((edge) => explained(edge, model)));
    const paths = support(explanations, new Set(edges.map(keyOf)));
    const name = await namer([...edges, ...paths].flatMap((edge) => [edge.head, edge.relation, edge.tail]));
    const drawn = [...edges, ...paths].map((edge) => ({
      ...edge,
      kind: edge.predicted ? "predicted" : paths.includes(edge) ? "support" : "stored",
      label: name(edge.relation) + (edge.predicted ? ` ${figure(edge.score)}` : ""),
    }));
    return [
      heading,
      drawing(drawn, name),
      quiet(`Solid links are stored, dashed ones predicted${paths.length ? ", and thin ones in support" : ""}.`),
      evidence.length > MOST_DRAWN && quiet(`These are the first ${MOST_DRAWN} of ${count(evidence.length)} links.`),
      guesses.map((edge, n) => reasons(edge, explanations[n], name)),
    ];
  });
}
