// The changes with their intervals, and the tuning curves.
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("curves").namespaceURI, tag), attributes, children);

// Round ticks around the values, and the map from a value to its place between `from` and `to`.
function axis(values, from, to) {
  const low = Math.min(...values), high = Math.max(...values), span = high - low || 1;
  const unit = 10 ** Math.floor(Math.log10(span / 6));
  const step = unit * [1, 2, 5, 10].find((factor) => span / (unit * factor) <= 8);
  const first = Math.floor(low / step), count = Math.max(Math.ceil(high / step) - first, 1);
  return {
    ticks: Array.from({ length: count + 1 }, (_, i) => +((first + i) * step).toPrecision(6)),
    at: (value) => from + ((value / step - first) / count) * (to - from),
  };
}

function drawChanges() {
  const base = chosenBaseline();
  const shown = [...systems.keys()].filter((i) => i != base && "change" in pairs[i][base]);
  const ends = (i) => [pairs[i][base].low ?? pairs[i][base].change, pairs[i][base].high ?? pairs[i][base].change];
  // An oracle's gain would squeeze the others together, so it may lie off the scale.
  const scaled = shown.some((i) => !systems[i].isOracle) ? shown.filter((i) => !systems[i].isOracle) : shown;
  const x = axis([0, ...scaled.flatMap(ends)], 4, 96);
  const place = (value) => `${Math.min(Math.max(x.at(value), 0), 100)}%`;
  const plot = byId("changes");
  plot.replaceChildren();
  for (const i of shown.sort((a, b) => pairs[a][base].change - pairs[b][base].change)) {
    const pair = pairs[i][base], [low, high] = ends(i);
    const grid = x.ticks.map((tick) =>
      svg("line", { x1: place(tick), x2: place(tick), y1: 0, y2: "100%", class: tick ? "grid" : "zero" }));
    const marks = x.at(pair.change) < 0 || x.at(pair.change) > 100
      ? [svg("text", { x: place(pair.change), y: "65%", "text-anchor": pair.change < 0 ? "start" : "end" }, pair.change < 0 ? "◀ off the scale" : "off the scale ▶")]
      : [
        svg("line", { x1: place(low), x2: place(high), y1: "50%", y2: "50%", class: "interval" }),
        svg("circle", { cx: place(pair.change), cy: "50%", r: 5 }),
      ];
    plot.append(
      html("span", "name", [systems[i].name, " ", html("span", "muted", [cautions[i]])]),
      svg("svg", { class: outcome(pair), role: "img", "aria-label": pairText(i, base) }, ...grid, ...marks),
      html("span", "figure", [changeText(pair), " ", html("span", "muted", [intervalText(pair)])]),
      html("span", outcome(pair), [pair.verdict]),
    );
  }
  const labels = x.ticks.map((tick) => svg("text", { x: place(tick), y: 18, "text-anchor": "middle" }, tick));
  plot.append(html("span", "", []), svg("svg", {}, ...labels));
}

// Hues are spread around the circle, and neighbours differ in lightness and dashes too.
function pen(index, count) {
  const hue = (250 + (360 * index) / count) % 360;
  return {
    stroke: `oklch(${index % 2 ? 0.72 : 0.55} 0.16 ${hue.toFixed(1)})`,
    "stroke-width": 2,
    "stroke-dasharray": count > 4 ? ["none", "7 3", "2 3"][index % 3] : "none",
    fill: "none",
  };
}

function drawCurves() {
  const tuned = systems.filter((system) => system.curve.length);
  byId("tuning").hidden = !tuned.length;
  if (!tuned.length) return;
  const points = tuned.flatMap((system) => system.curve);
  const x = axis(points.map(([weight]) => weight), 64, 660), y = axis(points.map(([, wer]) => wer), 312, 12);
  const label = (text, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, text);
  const plot = byId("curves");
  for (const tick of y.ticks) {
    plot.append(svg("line", { x1: 64, x2: 660, y1: y.at(tick), y2: y.at(tick), class: "grid" }));
    plot.append(label(tick, { x: 56, y: y.at(tick) + 4, "text-anchor": "end" }));
  }
  for (const tick of x.ticks) plot.append(label(tick, { x: x.at(tick), y: 332 }));
  plot.append(label("LM weight", { x: 362, y: 354 }));
  plot.append(label("Dev WER, %", { transform: "translate(12 162) rotate(-90)" }));
  tuned.forEach(({ name, curve }, index) => {
    const style = pen(index, tuned.length);
    const [weight, wer] = curve.reduce((a, b) => (b[1] < a[1] ? b : a));
    const path = curve.map((point) => `${x.at(point[0])},${y.at(point[1])}`).join(" ");
    const drawn = plot.appendChild(svg("g", {},
      svg("polyline", { points: path, ...style }, svg("title", {}, name)),
      svg("circle", { cx: x.at(weight), cy: y.at(wer), r: 5, ...style, "stroke-dasharray": "none" })));
    const swatch = svg("svg", { width: 34, height: 10 }, svg("line", { x1: 0, x2: 28, y1: 5, y2: 5, ...style }));
    const best = html("span", "muted", [` ${wer.toFixed(2)} at ${+weight.toPrecision(3)}`]);
    const entry = byId("key").appendChild(html("li", "", [swatch, name, best]));
    entry.onmouseenter = () => drawn.classList.add("picked");
    entry.onmouseleave = () => drawn.classList.remove("picked");
  });
}

onBaseline(drawChanges);
drawCurves();
