// The utterances that one system fixed or broke. A long one is shown a passage at a time.
const PAGE = 50, PASSAGE_WORDS = 40, LONGEST_WHOLE = 120;

const wordsIn = (operations) => operations.replaceAll("I", "").length;
const passageCounts = systems[baseline].utterances.map(([operations]) =>
  wordsIn(operations) > LONGEST_WHOLE ? Math.ceil(wordsIn(operations) / PASSAGE_WORDS) : 1);
const titles = ids.flatMap((id, i) =>
  Array.from({ length: passageCounts[i] }, (_, k) => (passageCounts[i] > 1 ? `${id}, from word ${k * PASSAGE_WORDS + 1}` : id)));

// Each system is cut at the same words of the reference, so that its passages match the others'.
function passagesOf(system) {
  system.passages ??= system.utterances.flatMap(([operations, ...sides], i) => {
    const [said, heard] = sides.map((side) => side.split(" "));
    const passages = Array.from({ length: passageCounts[i] }, () => ({ cells: [], errors: 0 }));
    let words = 0;
    [...operations].forEach((operation, k) => {
      const passage = passages[Math.min(Math.floor(words / PASSAGE_WORDS), passages.length - 1)];
      passage.cells.push({ operation, said: said[k], heard: heard[k] });
      passage.errors += operation != "C";
      words += operation != "I";
    });
    return passages;
  });
  return system.passages;
}

// A passage is shown if its rank is positive, and the highest comes first.
const RANKS = {
  fixed: (ours, theirs) => theirs.errors - ours.errors,
  broken: (ours, theirs) => ours.errors - theirs.errors,
  "with errors": (ours) => ours.errors,
  all: () => 1,
};

// An error stands as the reference's word above the hypothesis's.
function alignment(system, i) {
  const word = (text) => html("span", "", [text || "∅"]);
  const cells = passagesOf(system)[i].cells.map(({ operation, said, heard }) =>
    operation == "C" ? ` ${said} ` : html("span", `pair ${operation}`, [word(said), word(heard)]));
  return html("div", "alignment", [html("span", "muted", [system.name]), html("div", "", cells)]);
}

function drawUtterances(limit = PAGE) {
  const a = +byId("system").value, b = chosenBaseline();
  const ours = passagesOf(systems[a]), theirs = passagesOf(systems[b]);
  const compared = [...new Set([systems[b], systems[a]])];
  const tidy = (text) => text.toLowerCase().trim().replace(/ +/g, " ");
  const query = tidy(byId("search").value);
  const sides = ({ cells }) => ["said", "heard"].map((side) => cells.map((cell) => cell[side]).join(" "));
  const matches = (i) => !query || [titles[i], ...sides(ours[i]), ...sides(theirs[i])].some((text) => tidy(text).includes(query));
  const ranks = ours.map((passage, i) => RANKS[byId("show").value](passage, theirs[i]));
  const found = [...titles.keys()].filter((i) => ranks[i] > 0 && matches(i)).sort((i, j) => ranks[j] - ranks[i]);
  const articles = found.slice(0, limit).map((i) => {
    const counts = compared.map((system) => passagesOf(system)[i].errors).join(" → ");
    const errors = html("span", trend(ours[i].errors - theirs[i].errors), [` errors: ${counts}`]);
    return html("article", "", [html("b", "", [titles[i]]), errors, ...compared.map((system) => alignment(system, i))]);
  });
  const kind = titles.length > ids.length ? "passages" : "utterances";
  byId("utterances").replaceChildren(...articles);
  byId("pair").textContent = a == b ? "" : pairText(a, b);
  byId("count").textContent = `${found.length} of ${titles.length} ${kind}. An error shows the reference above the hypothesis:`;
  byId("more").hidden = found.length <= limit;
  byId("more").onclick = () => drawUtterances(2 * limit);
}

for (const name of Object.keys(RANKS).slice(systems.length > 1 ? 0 : 2)) byId("show").add(new Option(name));
for (const id of ["system", "show", "search"]) byId(id).oninput = () => drawUtterances();
onBaseline(drawUtterances);
