// Search: the exact name or kind first, then whole words, then the starts of words.
// The middle of a word does not count, or `cat` would find each "allocation".
let matches = [];

const wordsOf = (text) => ` ${text.toLowerCase().split(/[^\p{L}\p{N}]+/u).join(" ").trim()} `;

function indexed(box) {
  const values = box.values.flatMap((value) => [value.type, ...value.axes.flat(), ...value.facts]);
  const text = [box.label[0], box.op, ...box.kinds, ...values].join(" ").toLowerCase();
  // So that `float` and `16` find a bfloat16.
  return { text, words: wordsOf(text) + wordsOf(text.replace(/bfloat/g, "float").replace(/\d+/g, " $& ")) };
}

function find(graph, query) {
  const where = (test) => graph.boxes.filter((box) => test(box, (box.search ||= indexed(box))));
  // A whole name finds only that value, so that T1 does not also find T10.
  const named = where((box) => box.values.some(({ name }) => name.toLowerCase() === query));
  if (named.length) return named;
  const terms = query.split(/\s+/);
  const holds = ({ text }) => terms.every((term) => text.includes(term));
  const asWords = terms.map(wordsOf);
  const ranked = new Set([
    ...where((box) => box.kinds.includes(query)),
    ...where((_, index) => holds(index) && asWords.every((term) => index.words.includes(term))),
    ...where((_, index) => holds(index) && asWords.every((term) => index.words.includes(term.trimEnd()))),
  ]);
  return [...ranked];
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const { graph, compilation } = here.stage;
  matches = query ? find(graph, query) : [];
  const found = new Set(matches);
  graph.boxes.forEach((box) => drawn.shapes[box.index].classList.toggle("match", found.has(box)));
  byId("matches").textContent = query ? `${matches.length} found` : "";
  if (!query || matches.length) return fill("results", query && [heading("Matches"), some(matches, boxLink)]);
  const firsts = compilation.stages.filter((stage, at) => stage.graph !== compilation.stages[at - 1]?.graph);
  const others = firsts.filter((stage) => find(stage.graph, query).length);
  fill("results", heading("Matches"), faint(others.length ? "None in this stage. There are some in:" : "None."), others.map(stageLink));
}

function nextMatch(step) {
  if (!matches.length) return;
  const current = matches.indexOf(selectedAt(here));
  const at = current < 0 ? (step > 0 ? 0 : matches.length - 1) : (current + step + matches.length) % matches.length;
  const query = byId("search").value.trim().toLowerCase();
  const { name } = matches[at].values.find((value) => value.name.toLowerCase() === query) || matches[at];
  go(placeOf(here.stage, "tensor", name));
  byId("matches").textContent = `${at + 1} of ${matches.length}`;
}
