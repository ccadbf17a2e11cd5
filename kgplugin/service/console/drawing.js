// Draws a few edges as a graph.

import { svg } from "./dom.js";

const WIDTH = 600;
const [LETTER, NODE_HEIGHT, LONGEST] = [7.4, 26, 22];

const LENGTHS = { predicted: 1.3, stored: 1, support: 1.1 };

const clipped = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST - 1)}…` : text);
const tailOf = (text) => (text.length > LONGEST ? `…${text.slice(1 - LONGEST)}` : text);

function hops(count, pairs) {
  const far = Array.from({ length: count }, (_, a) => Array.from({ length: count }, (_, b) => (a === b ? 0 : 4)));
  for (const [a, b, length] of pairs) if (a !== b) far[a][b] = far[b][a] = Math.min(far[a][b], length);
  for (const via of far.keys())
    for (const a of far.keys()) for (const b of far.keys()) far[a][b] = Math.min(far[a][b], far[a][via] + far[via][b]);
  return far;
}

/** Places nodes so that their distances follow the graph's (stress majorisation), long side across. */
function positions(count, pairs) {
  const far = hops(count, pairs);
  const tries = [1, 2, 3, 4, 5, 6].map((turn) => {
    const points = far.map((_, n) => [n / 2 + Math.cos(turn * n * 2.4), Math.sin(turn * n * 2.4)]);
    let stress = 0;
    for (let round = 0; round < 80; round++) {
      stress = 0;
      points.forEach((point, a) => {
        const sum = [0, 0, 0];
        points.forEach((other, b) => {
          if (a === b) return;
          const [weight, gap] = [far[a][b] ** -4, Math.hypot(point[0] - other[0], point[1] - other[1]) || 1e-6];
          for (const axis of [0, 1]) sum[axis] += weight * (other[axis] + (far[a][b] * (point[axis] - other[axis])) / gap);
          sum[2] += weight;
          stress += weight * (gap - far[a][b]) ** 2;
        });
        if (sum[2]) points[a] = [sum[0] / sum[2], sum[1] / sum[2]];
      });
    }
    return { points, stress };
  });
  const { points } = tries.reduce((best, each) => (each.stress < best.stress - 1e-6 ? each : best));
  const spans = points.flatMap((a, n) => points.slice(n + 1).map((b) => [b[0] - a[0], b[1] - a[1]]));
  const [x, y] = spans.reduce((a, b) => (Math.hypot(...b) > Math.hypot(...a) + 1e-3 ? b : a), [1e-3, 0]);
  const length = Math.hypot(x, y);
  return points.map(([px, py]) => [(px * x + py * y) / length, (py * x - px * y) / length]);
}

function scaled(values, low, high) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return values.map((value) => (most - least < 0.2 ? (low + high) / 2 : low + ((value - least) / (most - least)) * (high - low)));
}

/** Where the line from a node's centre to a point leaves its box. */
function border(node, [x, y]) {
  const [dx, dy] = [x - node.x, y - node.y];
  const share = Math.min((node.half + 3) / Math.abs(dx), (NODE_HEIGHT / 2 + 3) / Math.abs(dy));
  return [node.x + dx * share, node.y + dy * share];
}

function arrow(edge, from, to, bend) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const control = length
    ? [(from.x + to.x) / 2 - (bend * (to.y - from.y)) / length, (from.y + to.y) / 2 + (bend * (to.x - from.x)) / length]
    : [from.x, from.y - 70 - bend];
  const [start, end] = length ? [border(from, control), border(to, control)] : [-15, 15].map((x) => [from.x + x, from.y - 15]);
  const angle = (Math.atan2(end[1] - control[1], end[0] - control[0]) * 180) / Math.PI;
  const [x, y] = [0, 1].map((axis) => (start[axis] + 2 * control[axis] + end[axis]) / 4);
  return svg(
    "g",
    { class: `edge ${edge.kind}` },
    svg("title", {}, edge.label),
    svg("path", { d: `M${start} Q${control} ${end}` }),
    svg("polygon", { points: "1,0 -9,-4.5 -9,4.5", transform: `translate(${end}) rotate(${angle})` }),
    svg("text", { x, y: Math.abs(end[1] - start[1]) < Math.abs(end[0] - start[0]) / 4 ? y - 11 : y }, tailOf(edge.label)),
  );
}

/** Each edge has `head`, `tail`, `label` and a `kind`: stored, predicted or support. */
export function drawing(edges, nameOf) {
  const ids = [...new Set(edges.flatMap((edge) => [edge.head, edge.tail]))];
  const pairs = edges.map((edge) => [ids.indexOf(edge.head), ids.indexOf(edge.tail)]);
  const points = positions(ids.length, pairs.map((pair, n) => [...pair, LENGTHS[edges[n].kind]]));
  const labels = ids.map((id) => clipped(nameOf(id)));
  const halves = labels.map((label) => 12 + (LETTER * label.length) / 2);
  const depth = Math.max(...points.map(([, y]) => y)) - Math.min(...points.map(([, y]) => y));
  const height = Math.min(340, 130 + 110 * depth);
  const margin = Math.max(...halves) + 4;
  const xs = scaled(points.map(([x]) => x), margin, WIDTH - margin);
  const ys = scaled(points.map(([, y]) => y), 24, height - 24);
  const nodes = ids.map((id, n) => ({ id, x: xs[n], y: ys[n], half: halves[n], label: labels[n] }));
  const keys = pairs.map((pair) => `${pair.toSorted()}`);
  const arrows = edges.map((edge, n) => {
    const [[a, b], before, all] = [pairs[n], ...[keys.slice(0, n), keys].map((part) => part.filter((key) => key === keys[n]).length)];
    return arrow(edge, nodes[a], nodes[b], (before - (all - 1) / 2) * (a < b ? 56 : -56));
  });
  const main = new Set(edges.filter((edge) => edge.kind !== "support").flatMap((edge) => [edge.head, edge.tail]));
  const boxes = nodes.map(({ id, x, y, half, label }) =>
    svg(
      "g",
      { class: main.has(id) ? "node" : "node support" },
      svg("title", {}, id),
      svg("rect", { x: x - half, y: y - NODE_HEIGHT / 2, width: 2 * half, height: NODE_HEIGHT, rx: NODE_HEIGHT / 2 }),
      svg("text", { x, y }, label),
    ),
  );
  return svg("svg", { class: "drawing", viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": "The evidence" }, arrows, boxes);
}
