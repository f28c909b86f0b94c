// Users' text enters the page through append() alone, which never reads it as markup.
const { metric, baseline, ids, systems } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6bb1", "#888"];
const PAGE = 50;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}
const html = (tag, name, children) => fill(document.createElement(tag), { class: name }, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("curves").namespaceURI, tag), attributes, children);
const row = (tag, cells) => html("tr", "", cells.map((cell) => html(tag, "", [cell])));
const trend = (change) => (change < 0 ? "better" : change > 0 ? "worse" : "");

// Round ticks around the values, and the map from a value to its place between two pixels.
function axis(values, from, to) {
  const low = Math.min(...values), high = Math.max(...values), span = high - low || 1;
  const unit = 10 ** Math.floor(Math.log10(span / 6));
  const step = unit * [1, 2, 5, 10].find((factor) => span / (unit * factor) <= 7);
  const first = Math.floor(low / step), count = Math.max(Math.ceil(high / step) - first, 1);
  return {
    ticks: Array.from({ length: count + 1 }, (_, i) => +((first + i) * step).toPrecision(6)),
    at: (value) => from + ((value / step - first) / count) * (to - from),
  };
}

function drawCurves() {
  const tuned = systems.filter((system) => system.curve.length);
  if (!tuned.length) return;
  byId("tuning").hidden = false;
  const points = tuned.flatMap((system) => system.curve);
  const x = axis(points.map((p) => p[0]), 64, 660), y = axis(points.map((p) => p[1]), 272, 12);
  const label = (text, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, text);
  const plot = byId("curves");
  for (const tick of y.ticks) {
    plot.append(svg("line", { x1: 64, x2: 660, y1: y.at(tick), y2: y.at(tick) }));
    plot.append(label(tick, { x: 56, y: y.at(tick) + 4, "text-anchor": "end" }));
  }
  for (const tick of x.ticks) plot.append(label(tick, { x: x.at(tick), y: 292 }));
  plot.append(label("LM weight", { x: 362, y: 314 }));
  plot.append(label("Dev WER, %", { transform: "translate(12 142) rotate(-90)" }));
  tuned.forEach(({ name, curve }, index) => {
    const colour = COLOURS[index % COLOURS.length];
    const pen = { stroke: colour, "stroke-width": 2, fill: "none" };
    const [weight, wer] = curve.reduce((a, b) => (b[1] < a[1] ? b : a));
    const path = curve.map((point) => `${x.at(point[0])},${y.at(point[1])}`).join(" ");
    plot.append(svg("polyline", { points: path, ...pen }, svg("title", {}, name)));
    plot.append(svg("circle", { cx: x.at(weight), cy: y.at(wer), r: 5, ...pen }));
    const best = html("span", "muted", [` ${wer.toFixed(2)} at ${+weight.toPrecision(3)}`]);
    const entry = byId("key").appendChild(html("li", "", [name, best]));
    entry.style.borderColor = colour;
  });
}

function drawSpeakers() {
  const rate = ([, words, errors]) => (words ? (100 * errors) / words : 0);
  const base = systems[baseline].speakers;
  byId("speakers").append(row("th", ["Speaker", metric == "WER" ? "Words" : "Characters", ...systems.map((s) => s.name)]));
  for (const i of [...base.keys()].sort((a, b) => rate(base[b]) - rate(base[a]))) {
    const rates = systems.map(({ speakers }) =>
      html("span", trend(rate(speakers[i]) - rate(base[i])), [speakers[i][1] ? rate(speakers[i]).toFixed(2) : ""]));
    byId("speakers").append(row("td", [base[i][0], base[i][1], ...rates]));
  }
}

function drawConfusions() {
  const tables = systems[byId("confused").value].confusions.map((entries, kind) =>
    html("table", "", [
      row("th", [["Substituted", "Deleted", "Inserted"][kind], "Count"]),
      ...entries.map(([said, heard, count]) => row("td", [said && heard ? `${said} → ${heard}` : said + heard, count])),
    ]));
  byId("confusions").replaceChildren(...tables);
}

const errorsIn = (system, i) => system.utterances[i][0].replaceAll("C", "").length;
const change = (system, i) => errorsIn(system, i) - errorsIn(systems[baseline], i);

// An utterance is shown if its rank is positive, and the highest comes first.
const RANKS = {
  fixed: (system, i) => -change(system, i),
  broken: change,
  "with errors": errorsIn,
  all: () => 1,
};

// An error stands as the reference's word above the hypothesis's.
function alignment(system, i) {
  const [operations, ...sides] = system.utterances[i];
  const [said, heard] = sides.map((side) => side.split(" "));
  const word = (text) => html("span", "", [text || "∅"]);
  const cells = [...operations].map((operation, k) =>
    operation == "C" ? ` ${said[k]} ` : html("span", `pair ${operation}`, [word(said[k]), word(heard[k])]));
  return html("div", "alignment", [html("span", "muted", [system.name]), html("div", "", cells)]);
}

function drawUtterances(limit = PAGE) {
  const system = systems[byId("system").value], rank = RANKS[byId("show").value];
  const pair = [...new Set([systems[baseline], system])];
  const tidy = (text) => text.toLowerCase().trim().replace(/ +/g, " ");
  const query = tidy(byId("search").value);
  const matches = (i) =>
    !query || [ids[i], ...pair.flatMap((s) => s.utterances[i].slice(1))].some((text) => tidy(text).includes(query));
  const ranks = ids.map((_, i) => rank(system, i));
  const found = [...ids.keys()].filter((i) => ranks[i] > 0 && matches(i)).sort((a, b) => ranks[b] - ranks[a]);
  const articles = found.slice(0, limit).map((i) => {
    const errors = html("span", trend(change(system, i)), [` errors: ${pair.map((s) => errorsIn(s, i)).join(" → ")}`]);
    return html("article", "", [html("b", "", [ids[i]]), errors, ...pair.map((s) => alignment(s, i))]);
  });
  byId("utterances").replaceChildren(...articles);
  byId("count").textContent = `${found.length} of ${ids.length} utterances. An error shows the reference above the hypothesis:`;
  byId("more").hidden = found.length <= limit;
  byId("more").onclick = () => drawUtterances(2 * limit);
}

for (const select of document.querySelectorAll(".system")) {
  systems.forEach((system, index) => select.add(new Option(system.name, index)));
  select.value = (baseline + 1) % systems.length;
}
for (const name of Object.keys(RANKS).slice(systems.length > 1 ? 0 : 2)) byId("show").add(new Option(name));
for (const id of ["system", "show", "search"]) byId(id).oninput = () => drawUtterances();
byId("confused").oninput = drawConfusions;
drawCurves();
drawSpeakers();
drawConfusions();
drawUtterances();
