// The panel beside the graph. Text from the input is only ever added as a text node, never parsed as markup.
const LISTED = 60;
const SEVERITIES = ["error", "warning", "note"];

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const heading = (text) => html("h3", "", text);
const faint = (...text) => html("p", "faint", text);
const fill = (id, ...children) => byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));

// `place` may be a function, for a link that keeps the selection of the moment.
function link(className, place, ...children) {
  const element = html("a", className, children);
  element.place = typeof place === "function" ? place : () => place;
  element.href = urlOf(element.place());
  return element;
}

// A long list starts short.
function some(items, show) {
  if (items.length <= LISTED) return items.map(show);
  const more = html("button", "link", `Show all ${items.length.toLocaleString("en")}`);
  more.addEventListener("click", () => {
    const rest = html("div", "", items.map(show).slice(LISTED));
    more.replaceWith(rest);
    rest.querySelector("a")?.focus();
  });
  return [items.slice(0, LISTED).map(show), more];
}

const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", "", part) : part));
const stageLink = (stage) => link("link", () => carriedTo(stage), stage.title);
const boxLink = (box) => link("link", placeOf(here.stage, "tensor", box.name), box.label[0]);
const segmentLink = (at) => link("link", placeOf(here.stage, "segment", at), here.stage.graph.groups[at].title);

function tensorLink(name) {
  return here.stage.graph.named.has(name) ? link("link", placeOf(here.stage, "tensor", name), name) : name;
}

function links(id, title, boxes) {
  const list = html("div", "", boxes.length ? some(boxes, boxLink) : faint("None."));
  list.id = id;
  return [heading(title), list];
}

// Rows, each of which leads to its place

function whereIs({ title, compilation }) {
  return html("span", "where", `In stage ${title}${compilation === here.stage.compilation ? "" : ", of another fusion"}`);
}

function findingRow(stage, finding) {
  const { severity, code, line, message } = finding;
  const [box] = boxesOf(stage, finding);
  const parts = [html("b", "", `${severity}: ${code}${line ? `, line ${line}` : ""}`), message];
  if (stage !== here.stage) parts.push(whereIs(stage));
  else if (!box) return html("div", `row ${severity}`, parts);
  return link(`row ${severity}`, placeOf(stage, "tensor", box?.name), parts);
}

function changeRow({ kind, subject, before, after, details }) {
  const { name, text } = after || before;
  const stage = after ? here.stage : data.stages[here.stage.index - 1];
  const parts = [
    html("code", "", html("span", `sign ${kind}`, SIGNS[kind]), subject === "input" ? `input ${text}` : text),
    before && after && before.text !== after.text && html("code", "faint", `was ${before.text}`),
    details.map((detail) => html("span", "detail", detail)),
    !after && html("span", "where", `Removed. It is in stage ${stage.title}`),
  ];
  if (!stage.graph.named.has(name)) return html("div", `row ${kind}`, parts);
  return link(`row ${kind}`, placeOf(stage, "tensor", name), parts);
}

function cutRow(cut) {
  const names = cut.names.slice(0, 3).join(", ") + (cut.names.length > 3 ? ", ..." : "");
  const title = html("b", "", cut.title, names && html("span", "faint", `: ${names}; ${cut.tensors.size}`));
  const why = cut.reasons[0]?.text || "No reason was found. Select it to see how to get one.";
  const more = cut.reasons.length > 1 && html("span", "where", `and ${count(cut.reasons.length - 1, "more reason")}`);
  return link("row cut", placeOf(here.stage, "cut", cut.id), title, why, more);
}

function segmentRow(group, at) {
  const summary = here.stage.compilation.segments[at];
  const facts = [count(membersOf(here.stage, at).length, "op"), summary?.runs].filter(Boolean).join(", ");
  const row = link("row", placeOf(here.stage, "segment", at), group.title, html("span", "faint", `, ${facts}`));
  row.style.borderColor = group.colour;
  return row;
}

// The selection

function describeValue({ name, type, axes, facts }) {
  const rows = axes.map((axis) => html("tr", "", axis.map((cell) => html("td", "", cell))));
  const title = html("h2", "", `${name} `, html("span", "faint", type));
  return [title, facts.map((fact) => html("p", "", fact)), rows.length && html("table", "", rows)];
}

function describeBox(box) {
  const { stage } = here;
  const isOwn = (name) => box.values.some((value) => value.name === name);
  const changes = [...(stage.changes || []), ...(stage.inherited || [])].filter(({ after }) => after && isOwn(after.name));
  const cuts = cutsOf(stage).filter((cut) => cut.names.some(isOwn));
  const texts = [box.op, ...box.source].filter(Boolean);
  return [
    box.values.map(describeValue),
    box.segments.map(segmentLink),
    stage.findings.filter((found) => boxesOf(stage, found).includes(box)).map((found) => findingRow(stage, found)),
    changes.length && [heading("In this stage"), changes.map(changeRow)],
    cuts.length && [heading("It crosses"), some(cuts, cutRow)],
    (box.line || texts.length) && heading(box.line ? `Source, line ${box.line}` : "Source"),
    texts.map((text) => html("pre", "", text)),
    links("producers", "Producers", box.producers),
    links("users", "Users", box.users),
  ];
}

function describeCarried(id, title, { rows, size }) {
  const cells = ([name, ...rest]) => html("tr", "", [tensorLink(name), ...rest].map((cell) => html("td", "", cell)));
  const table = html("table", "carried", rows.map(cells));
  table.id = id;
  return [html("h3", "", `${title}: `, html("span", "size", size)), rows.length ? table : faint("None.")];
}

function howToSize(...lists) {
  return !lists.every(({ sized }) => sized) && faint(withCode("Sizes that the log leaves open need `--shape` or `--inputs`."));
}

function describeSegment(group) {
  const at = Number(here.id);
  const summary = here.stage.compilation.segments[at];
  const cuts = cutsOf(here.stage).filter(({ ends }) => ends.includes(at));
  return [
    html("h2", "", group.title, summary && html("span", "faint", `, ${summary.runs}`)),
    summary && describeCarried("inputs", "Inputs", summary.inputs),
    summary && describeCarried("outputs", "Outputs", summary.outputs),
    summary && howToSize(summary.inputs, summary.outputs),
    cuts.length && [heading("Its cuts"), some(cuts, cutRow)],
    links("members", "Ops", membersOf(here.stage, at)),
  ];
}

function describeCut(cut) {
  const reason = ({ text, said, tensors }) => [
    html("p", "reason", text),
    said && html("pre", "", said),
    html("div", "", some(tensors.filter((name) => here.stage.graph.named.has(name)), tensorLink)),
  ];
  return [
    html("h2", "", cut.title),
    cut.ends.map(segmentLink),
    heading("Why"),
    cut.reasons.length ? cut.reasons.map(reason) : html("p", "reason", "No reason was found."),
    cut.advice && faint(withCode(cut.advice)),
    cut.names.length ? describeCarried("crossing", "It carries", cut.tensors) : faint("No tensor crosses it."),
    howToSize(cut.tensors),
  ];
}

// The selection stays when a stage lacks it, so that it is there again in the next.
function describeAbsent() {
  const { stage, kind, id } = here;
  const alike = stage.compilation.stages.filter((other) => other.printed === stage.printed || kind !== "tensor");
  const holders = alike.filter((other) => selectedAt({ ...here, stage: other }));
  const title = html("h2", "", kind === "tensor" ? id : `${kind} ${id}`);
  if (!holders.length) return [title, html("p", "", `This fusion has no such ${kind}.`)];
  const last = holders.findLast(({ index }) => index < stage.index);
  const next = holders.find(({ index }) => index > stage.index);
  const remover = last && data.stages[last.index + 1];
  const heir = remover?.changes?.find(({ before, after }) => before?.name === id && after)?.after.name;
  return [
    title,
    html("p", "", "It is not in this stage."),
    last && html("p", "", "It is last in ", stageLink(last), " and gone in ", stageLink(remover)),
    kind === "tensor" && heir && stage.graph.named.has(heir) && html("p", "", "In its place is ", tensorLink(heir)),
    next && html("p", "", "It is first in ", stageLink(next)),
  ];
}

function showSelection() {
  const chosen = selectedAt(here);
  const describe = { tensor: describeBox, segment: describeSegment, cut: describeCut }[here.kind];
  const close = link("close", placeOf(here.stage), "\u00d7");
  close.setAttribute("aria-label", "Clear the selection");
  fill("details", here.kind ? [close, chosen ? describe(chosen) : describeAbsent()] : []);
  byId("details").scrollTop = 0;
}

// The stage

function blameRow(blame) {
  const place = placeOfBlame(blame);
  const where = place.stage !== here.stage && whereIs(place.stage);
  return link("row error", place, html("b", "", blame.headline), where);
}

function folded(title, text) {
  return text && html("details", "", html("summary", "", title), html("pre", "", text));
}

function listBlame() {
  const { blame, message, verdict, remarks } = here.stage.compilation;
  const others = data.compilations.map((other) => other.blame).filter((other) => other && other !== blame);
  fill(
    "blame",
    data.failure && html("p", "row error", data.failure),
    verdict && html("p", "", verdict),
    blame && [
      heading("To blame"),
      blameRow(blame),
      blame.signature && html("pre", "", blame.signature),
      blame.lines.map((line) => html("p", "", line)),
      folded("The native stack, innermost first", blame.stack.join("\n")),
    ],
    folded("The whole message", message),
    remarks.map(({ severity, message }) => html("p", `row ${severity}`, `${severity}: ${message}`)),
    others.length && [heading("To blame in other fusions"), some(others, blameRow)],
  );
}

function listChanges() {
  const { changed, changes, inherited, pass, compilation } = here.stage;
  const before = compilation.stages[compilation.stages.indexOf(here.stage) - 1];
  if ((!pass && !before?.printed) || (changed === false && here.stage.graph.groups.length)) return fill("changes");
  const title = heading(pass ? `What ${pass} did` : "Changes");
  title.classList.toggle("named", Boolean(pass));
  if (changed === null) return fill("changes", title, faint("The IR before this stage is missing, or can't be compared."));
  if (!changed) return fill("changes", title, faint(`None since ${before.title}.`));
  if (!changes) return fill("changes", title, faint("The IR changed, and is too broken to compare."));
  const tally = Object.entries(SIGNS).map(([kind, sign]) => {
    const number = changes.filter((change) => change.kind === kind).length;
    return html("span", "tally", html("span", `sign ${kind}`, sign), `${number} ${kind}`);
  });
  const following = inherited.length && [heading("As a result"), some(inherited, changeRow)];
  fill("changes", title, html("p", "", tally), faint(`Since ${before.title}.`), some(changes, changeRow), following);
}

function listPasses() {
  const passes = here.stage.compilation.stages.filter(({ pass, changed }) => pass && (pass !== "PreSegmenter" || changed));
  const active = passes.filter(({ changed }) => changed);
  const unknown = passes.filter(({ changed }) => changed === null).length;
  const row = (stage) => {
    const size = stage.changes && html("span", "faint", `, ${count(stage.changes.length || stage.inherited.length, "change")}`);
    return link(`row ${stage === here.stage ? "current" : ""}`, () => carriedTo(stage), `${stage.key}: ${stage.pass}`, size);
  };
  const tally = `${active.length} of ${passes.length} changed the fusion.${unknown ? ` ${unknown} can't be compared.` : ""}`;
  fill("passes", passes.length && [heading("Passes"), faint(tally), some(active, row)]);
}

// Errors and warnings that this stage lacks, each in the first stage that has it. Its own fusion's come first.
function findingsElsewhere() {
  const keyOf = ({ code, message }) => `${code} ${message}`;
  const seen = new Set(here.stage.findings.map(keyOf));
  const isNew = (found) => found.severity !== "note" && !seen.has(keyOf(found)) && seen.add(keyOf(found));
  const stages = new Set([...here.stage.compilation.stages, ...data.stages]);
  return [...stages].flatMap((stage) => stage.findings.filter(isNew).map((found) => [stage, found]));
}

function listFindings(elsewhere) {
  const bySeverity = ([, a], [, b]) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity);
  const rows = (pairs) => some(pairs.sort(bySeverity), (pair) => findingRow(...pair));
  const own = here.stage.findings.map((found) => [here.stage, found]);
  const none = faint(data.stages.length > 1 ? "None in this stage." : "None.");
  fill("findings", heading("Findings"), own.length ? rows(own) : none);
  fill("elsewhere", elsewhere.length && [heading("Findings in other stages"), rows(elsewhere)]);
}

function listCuts() {
  const { cuts, segmented } = here.stage.compilation;
  const { groups } = here.stage.graph;
  const open = cuts.filter((cut) => cut.advice);
  const summary = html("summary", "", `${open.length} without nvFuser's own reason: how to get it`);
  const advice = open.length && html("details", "", summary, faint(withCode(open[0].advice)));
  if (cuts.length && segmented !== here.stage) {
    fill("cuts", heading("Cuts"), faint(`${count(cuts.length, "cut")}, in stage `, stageLink(segmented)));
  } else {
    fill("cuts", cuts.length && [heading(count(cuts.length, "cut")), advice, some(cuts, cutRow)]);
  }
  fill("segments", groups.length && [heading(count(groups.length, "segment")), some(groups, segmentRow)]);
}

// One long list would bury the next, so a bar leads to each.
function listContents(sizes) {
  const jump = ([id, text]) => {
    const element = html("button", "link", text);
    element.addEventListener("click", () => jumpTo(id));
    return element;
  };
  const listed = Object.entries(sizes).filter(([, text]) => text);
  fill("contents", listed.length > 1 ? listed.map(jump) : []);
}

function jumpTo(id) {
  byId(id).tabIndex = -1;
  byId(id).focus({ preventScroll: true });
  byId(id).scrollIntoView();
}

function showStage() {
  const { stage } = here;
  const { groups } = stage.graph;
  const elsewhere = findingsElsewhere();
  listBlame();
  listChanges();
  listCuts();
  listPasses();
  listFindings(elsewhere);
  const tally = (number, noun) => number && count(number, noun);
  const cuts = { cuts: tally(stage.compilation.cuts.length, "cut"), segments: tally(groups.length, "segment") };
  const changes = {
    changes: tally((stage.changes?.length || 0) + (stage.inherited?.length || 0), "change"),
    passes: byId("passes").hasChildNodes() && "passes",
  };
  const findings = {
    findings: tally(stage.findings.length, "finding"),
    elsewhere: elsewhere.length && `${count(elsewhere.length, "finding")} in other stages`,
  };
  const isUrgent = [...stage.findings, ...elsewhere.map(([, found]) => found)].some(({ severity }) => severity === "error");
  const sizes = { ...(isUrgent && findings), ...(groups.length && cuts), ...changes, ...cuts, ...findings };
  byId("limits").before(...Object.keys(sizes).map(byId));
  listContents(sizes);
  fill("limits", [...data.limits, ...stage.compilation.limits].map((text) => faint(withCode(text))));
  byId("overview").scrollTop = 0;
}
