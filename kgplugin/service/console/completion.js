// Completes the graph's names in the editor.

import { byId, html } from "./dom.js";
import { call } from "./service.js";

const KINDS = { entities: "entity", relations: "relation", types: "type", properties: "property" };
const SPARQL = /^\s*(#|(PREFIX|BASE|SELECT|ASK|CONSTRUCT)\b)/i;
const KEYWORDS = /^(match|where|return|select|filter|distinct|optional|order|limit|values|prefix|with|and|not|by|as|union|minus|bind|group)$/i;

const editor = byId("editor");
const list = byId("completions");
let offers = [];
let chosen = 0;
let hasMoved = false;
let asking;

/** The name being typed, and the kinds of thing that can stand there. */
function typed() {
  const before = editor.value.slice(0, editor.selectionStart);
  const language = SPARQL.test(editor.value) ? "sparql" : "cypher";
  const word = before.match(/[\p{L}\p{N}_/]*$/u)[0];
  const start = before.length - word.length;
  const lead = before.slice(0, start);
  if (language === "sparql") {
    const opening = lead.match(/<$|(?<=[\s{(^|/])\w*:$/)?.[0] ?? "";
    const fits = opening || (/\s$/.test(lead) && !KEYWORDS.test(word));
    return { language, word, start: start - opening.length, kinds: fits ? Object.keys(KINDS) : [] };
  }
  const places = [
    [/\[[^\]]*[:|]$/, "relations"],
    [/\([^(){]*:$/, "types"],
    [/\w\.$|\{\s*$/, "properties"],
    [/(?<!\w)\($/, "entities"],
  ];
  return { language, word, start, kinds: places.filter(([place]) => place.test(lead)).map(([, kind]) => kind) };
}

function draw() {
  list.hidden = !offers.length;
  list.replaceChildren(
    ...offers.map((offer, place) =>
      html(
        "li",
        { role: "option", "aria-selected": `${place === chosen}`, title: offer.id, onmousedown: (e) => take(e, offer) },
        html("span", {}, offer.name),
        html("span", { class: "quiet" }, KINDS[offer.kind]),
      ),
    ),
  );
  const lines = editor.value.slice(0, typed().start).split("\n");
  const top = parseFloat(getComputedStyle(editor).lineHeight) * lines.length - editor.scrollTop;
  list.style.top = `${editor.offsetTop + Math.min(top + 12, editor.offsetHeight)}px`;
  list.style.left = `min(${editor.offsetLeft + 8.1 * lines.at(-1).length}px, 50%)`;
}

export function closeCompletions() {
  asking?.abort();
  offers = [];
  draw();
}

function take(event, offer) {
  event.preventDefault();
  const { language, start } = typed();
  const closes = language === "sparql" && editor.value[editor.selectionStart] === ">";
  editor.setRangeText(offer[language], start, editor.selectionStart + closes, "end");
  closeCompletions();
}

editor.addEventListener("input", async () => {
  const { word, kinds } = typed();
  if (!kinds.length || word.length < (kinds.includes("entities") ? 2 : 0)) return closeCompletions();
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const query = new URLSearchParams([["text", word.slice(0, 200)], ...kinds.map((kind) => ["kind", kind])]);
  const found = await call(`complete?${query}`, undefined, { signal }).catch(() => ({ rows: [] }));
  if (signal.aborted) return;
  [offers, chosen, hasMoved] = [found.rows, 0, false];
  draw();
});

editor.addEventListener("blur", closeCompletions);

editor.addEventListener("keydown", (event) => {
  if (!offers.length || event.ctrlKey || event.metaKey) return;
  if (event.key === "Tab" || (event.key === "Enter" && hasMoved)) take(event, offers[chosen]);
  else if (event.key === "Escape") closeCompletions();
  else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    event.preventDefault();
    hasMoved = true;
    chosen = (chosen + offers.length + (event.key === "ArrowDown" ? 1 : -1)) % offers.length;
    draw();
  }
});
