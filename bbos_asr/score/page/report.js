// The page's data, its choice of baseline, and its tables.
// Users' text enters the page through append() alone, which never reads it as markup.
const byId = (id) => document.getElementById(id);
const { counted, metric, baseline, ids, groupTitle, systems, cautions, pairs } = JSON.parse(byId("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}
const html = (tag, name, children) => fill(document.createElement(tag), { class: name }, children);
const row = (tag, cells) => html("tr", "", cells.map((cell) => html(tag, "", [cell])));
const trend = (change) => (change < 0 ? "better" : change > 0 ? "worse" : "");
const signed = (points) => (points > 0 ? "+" : points < 0 ? "−" : "") + Math.abs(points).toFixed(2);
const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

// A pair's verdict as a class: "better", "worse" or "noise".
const outcome = ({ verdict }) => verdict.match(/^(better|worse)/)?.[0] ?? "noise";
const changeText = (pair) => ("change" in pair ? signed(pair.change) : "");
const intervalText = (pair) => ("low" in pair ? `(${signed(pair.low)} to ${signed(pair.high)})` : "");
const pairText = (a, b) =>
  `${systems[a].name} against ${systems[b].name}: ${changeText(pairs[a][b])} ${intervalText(pairs[a][b])}, ${pairs[a][b].verdict}.`;

// One baseline holds for the plot, the speakers and the utterances.
const chosenBaseline = () => +byId("plotted").value;
const baselineListeners = [];
function onBaseline(draw) {
  baselineListeners.push(draw);
  draw();
}
function chooseBaseline(index) {
  for (const select of document.querySelectorAll(".baseline")) select.value = index;
  for (const draw of baselineListeners) draw();
}

function drawPairs() {
  const number = (index) => html("span", "muted", [`${index + 1} `]);
  const titles = systems.map((system, b) => (systems.length > 6 ? `${b + 1}` : system.name));
  byId("pairs").append(row("th", ["", ...titles]));
  systems.forEach((system, a) => {
    const cells = pairs[a].map((pair, b) => {
      if (!pair) return "";
      const button = fill(html("button", outcome(pair), [changeText(pair)]), { title: pairText(a, b) }, []);
      button.onclick = () => {
        byId("system").value = a;
        chooseBaseline(b);
        byId("words").scrollIntoView();
      };
      return button;
    });
    const name = html("span", "", systems.length > 6 ? [number(a), system.name] : [system.name]);
    byId("pairs").append(row("td", [name, ...cells]));
  });
}

function drawGroups() {
  const rate = ({ words, errors }) => (words ? (100 * errors) / words : 0);
  const base = systems[chosenBaseline()].groups;
  const hardestFirst = [...base.keys()].sort((a, b) => rate(base[b]) - rate(base[a]));
  const table = byId("speakers");
  table.replaceChildren(row("th", [groupTitle, capitalised(counted), ...systems.map((system) => system.name)]));
  for (const i of hardestFirst) {
    const rates = systems.map(({ groups }) =>
      html("span", trend(rate(groups[i]) - rate(base[i])), [groups[i].words ? rate(groups[i]).toFixed(2) : ""]));
    table.append(row("td", [base[i].name, base[i].words, ...rates]));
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

// The system that the page opens on: the best one but the baseline.
const others = [...systems.keys()].filter((i) => i != baseline);
const rank = (i) => (systems[i].isOracle ? Number.MAX_VALUE : (pairs[i][baseline].change ?? 0));
const featured = others.sort((a, b) => rank(a) - rank(b))[0] ?? baseline;

for (const select of document.querySelectorAll(".system, .baseline")) {
  systems.forEach((system, index) => select.add(new Option(system.name, index)));
  select.value = select.matches(".baseline") ? baseline : featured;
}
for (const select of document.querySelectorAll(".baseline")) select.oninput = () => chooseBaseline(select.value);
for (const node of document.querySelectorAll(".several")) node.hidden = systems.length < 2;
for (const node of document.querySelectorAll(".many")) node.hidden = systems.length < 3;
byId("groups").hidden = !groupTitle;
byId("confused").oninput = drawConfusions;
drawPairs();
drawConfusions();
onBaseline(drawGroups);
