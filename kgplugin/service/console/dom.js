// Elements are only ever built here, from nodes and strings, so a name from the graph stays text.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (text) => html("p", { class: "quiet" }, text);
export const problem = (error) => html("p", { class: "error", role: "alert" }, error.message);
export const badge = (word) => html("span", { class: `badge ${word}` }, word);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const figure = (score) => (score < 0.005 ? "<0.01" : Math.min(score, 0.99).toFixed(2));

export const scoreBar = (score) =>
  html("span", { class: "score" }, html("i", { style: `--share: ${100 * score}%` }), figure(score));

/** With `onChoose`, a row can be chosen by a click or with the keyboard. */
export function table(headings, rows, onChoose) {
  const lines = rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell))));
  for (const [place, line] of onChoose ? lines.entries() : []) {
    line.tabIndex = 0;
    line.onkeydown = (event) => event.key === "Enter" && line.click();
    line.onclick = () => {
      lines.forEach((other) => other.setAttribute("aria-selected", other === line));
      onChoose(place);
    };
  }
  const head = html("tr", {}, headings.map((heading) => html("th", {}, heading)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, lines));
}

const turns = new WeakMap();

/** Fills a place with what `make` gives, or its error, unless a later call has taken it over. */
export async function fill(place, make) {
  const turn = {};
  turns.set(place, turn);
  const children = await (async () => make())().catch(problem);
  if (turns.get(place) !== turn) return;
  place.replaceChildren(...[children].flat(Infinity).filter(Boolean));
}
