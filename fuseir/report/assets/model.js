// The page's data, the place that the reader is at, and that place as a URL.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

for (const graph of data.graphs) {
  graph.named = new Map(graph.boxes.flatMap((box) => box.values.map((value) => [value.name, box])));
  graph.boxes.forEach((box, index) => Object.assign(box, { index, name: box.values[0].name, producers: [], users: [] }));
  for (const [tail, head, role] of graph.arrows) {
    if (role === "update") continue;
    graph.boxes[head].producers.push(graph.boxes[tail]);
    graph.boxes[tail].users.push(graph.boxes[head]);
  }
}
data.stages.forEach((stage, index) => {
  Object.assign(stage, { index, graph: data.graphs[stage.graph], compilation: data.compilations[stage.compilation] });
  (stage.compilation.stages ||= []).push(stage);
  if (stage.graph.groups.length) stage.compilation.segmented = stage;
});
for (const cut of data.compilations.flatMap((compilation) => compilation.cuts)) {
  cut.id = cut.ends.join("-");
  cut.names = cut.tensors.rows.map(([name]) => name);
  cut.title = `cut ${cut.ends.join(cut.names.length ? " \u2192 " : " | ")}`;
}

// A place is a stage, and what is selected: `kind` is one of KINDS or null, and `id` says which.
const KINDS = ["tensor", "segment", "cut"];
const placeOf = (stage, kind = null, id = null) => ({ stage, kind: id === null ? null : kind, id: id === null ? null : String(id) });
let here = null;

const cutsOf = (stage) => (stage === stage.compilation.segmented ? stage.compilation.cuts : []);
const membersOf = (stage, segment) => stage.graph.boxes.filter((box) => box.segments.includes(segment));

// The box, group or cut that a place selects, if its stage has it.
function selectedAt({ stage, kind, id }) {
  if (kind === "tensor") return stage.graph.named.get(id);
  if (kind === "segment") return stage.graph.groups.find((_, at) => String(at) === id);
  return kind === "cut" ? cutsOf(stage).find((cut) => cut.id === id) : undefined;
}

function boxesOf(stage, finding) {
  const named = finding.values.map((name) => stage.graph.named.get(name)).filter(Boolean);
  return named.length || !finding.line ? named : stage.graph.boxes.filter((box) => box.line === finding.line).slice(-1);
}

// What a stage's changes say of each tensor that is still there.
function changesByName(stage) {
  const kept = (stage.changes || []).filter((change) => change.after && change.subject !== "segment");
  const byName = new Map();
  for (const change of kept) if (!byName.has(change.after.name)) byName.set(change.after.name, change);
  return byName;
}

function placeOfBlame({ stage: at, tensor, segment }) {
  const stage = data.stages[at];
  return [placeOf(stage, "tensor", tensor), placeOf(stage, "segment", segment)].find(selectedAt) || placeOf(stage);
}

// The same selection in another stage.
function carriedTo(stage) {
  const isSameCompilation = stage.compilation === here.stage.compilation;
  if (here.kind !== "tensor") return isSameCompilation ? { ...here, stage } : placeOf(stage);
  if (stage.printed === here.stage.printed) return { ...here, stage };
  // The names of a script, or of a dump that was run again, are not nvFuser's. A tensor's line ties the two.
  const box = selectedAt(here);
  if (!box?.line || !isSameCompilation) return placeOf(stage);
  const alike = (graph) => graph.boxes.filter((other) => other.line === box.line && other.kinds[0] === box.kinds[0]);
  const [ours, theirs] = [alike(here.stage.graph), alike(stage.graph)];
  return placeOf(stage, "tensor", ours.length === theirs.length ? theirs[ours.indexOf(box)].name : null);
}

function urlOf({ stage, kind, id }) {
  return `#${new URLSearchParams({ stage: stage.key, ...(kind && { [kind]: id }) })}`;
}

// The place that a URL's fragment names, and what is wrong with it, if anything.
function readUrl(fragment) {
  const asked = new URLSearchParams(fragment.slice(1));
  const stage = asked.has("stage") ? data.stages.find(({ key }) => key === asked.get("stage")) : data.stages[data.first];
  if (!stage) return [placeOf(data.stages[data.first]), "The link names a stage that this page does not have."];
  const kind = KINDS.find((kind) => asked.get(kind));
  return [kind ? placeOf(stage, kind, asked.get(kind).slice(0, 80)) : placeOf(stage), ""];
}
