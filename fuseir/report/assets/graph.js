// The drawing and its camera.
const canvas = byId("canvas");
const scene = byId("scene");
const READABLE = 0.6;
const SIGNS = { added: "+", changed: "~", removed: "\u2212" };
const camera = { x: 0, y: 0, zoom: 1 };
let drawn = null;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function move(x, y, zoom) {
  Object.assign(camera, { x, y, zoom });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${zoom})`);
  scene.classList.toggle("distant", zoom < 0.25);
}

const pan = (x, y) => move(camera.x + x, camera.y + y, camera.zoom);
const wholeArea = () => [0, 0, ...here.stage.graph.size];

function centre([left, top, width, height], zoom) {
  const x = canvas.clientWidth / 2 - (left + width / 2) * zoom;
  move(x, canvas.clientHeight / 2 - (top + height / 2) * zoom, zoom);
}

function zoomToFit([, , width, height]) {
  const zoom = Math.min(1.25, (canvas.clientWidth - 32) / (width + 1), (canvas.clientHeight - 32) / (height + 1));
  return Math.max(zoom, 1e-4);
}

function fit(area = wholeArea()) {
  centre(area, zoomToFit(area));
}

// Shows all of an area if its text stays readable, and otherwise its first op.
function visit(area, members) {
  const ops = members.filter((box) => box.op);
  if (zoomToFit(area) >= READABLE || !ops.length) return fit(area);
  const [left, top, width] = ops.reduce((a, b) => (b.at[1] < a.at[1] ? b : a)).at;
  const zoom = canvas.clientWidth < 600 ? 0.75 : 0.9;
  move(canvas.clientWidth / 2 - (left + width / 2) * zoom, 110 - top * zoom, zoom);
}

// Moves only if it has to, so that the reader keeps their bearings.
function reveal(area) {
  const [x, y] = [camera.x + area[0] * camera.zoom, camera.y + area[1] * camera.zoom];
  const fits = x + area[2] * camera.zoom <= canvas.clientWidth && y + area[3] * camera.zoom <= canvas.clientHeight;
  if (camera.zoom < READABLE) centre(area, 0.9);
  else if (!fits || x < 0 || y < 0) centre(area, camera.zoom);
}

function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const zoom = Math.min(4, Math.max(zoomToFit(wholeArea()) / 2, camera.zoom * factor));
  const ratio = zoom / camera.zoom;
  move(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, zoom);
}

function drawGroup({ at: [x, y, width, height], colour }) {
  return svg("rect", { class: "segment", x, y, width, height, rx: 10, fill: colour, stroke: colour });
}

function drawTitle({ title, at: [x, y], colour }, index) {
  const tab = svg("rect", { x, y, width: title.length * 7.3 + 18, height: 20, rx: 10, fill: colour });
  return svg("g", { class: "title", "data-kind": "segment", "data-id": index }, tab, svg("text", { x: x + 9, y: y + 14 }, title));
}

function drawArrow([tail, head, role, route], boxes) {
  if (route) return svg("path", { class: `arrow ${role}`, d: `M${route.slice(0, 2)}C${route.slice(2)}` });
  const [from, to] = [boxes[tail].at, boxes[head].at];
  const [x1, y1, x2, y2] = [from[0], from[1] + from[3] / 2, to[0], to[1] + to[3] / 2];
  const bend = Math.min(x1, x2) - 70;
  const className = `arrow ${role} ${role === "update" ? "" : "far"}`;
  return svg("path", { class: className, d: `M${x1},${y1}C${bend},${y1} ${bend},${y2} ${x2},${y2}` });
}

function drawMark(className, x, y, sign, title) {
  const parts = [svg("circle", { r: 9 }), svg("text", { y: 4 }, sign), svg("title", {}, title)];
  return svg("g", { class: `mark ${className}`, transform: `translate(${x} ${y})` }, ...parts);
}

function drawBox(box, { severity, change, isBlamed, distant }) {
  const [x, y, width, height] = box.at;
  const classes = ["box", !box.op && "input", box.output && "output", severity, isBlamed && "blamed"].filter(Boolean);
  const shape = svg(
    "g",
    { class: classes.join(" "), transform: `translate(${x} ${y})`, "data-kind": "tensor", "data-id": box.name },
    svg("rect", { width, height, rx: 6 }),
    svg("text", { x: width / 2, y: 17 }, box.label[0]),
    svg("text", { x: width / 2, y: 32, class: "type" }, box.label[1]),
  );
  if (severity) shape.append(drawMark(severity, width, 0, "!", severity));
  if (isBlamed) shape.append(drawMark("blame", width, height, "\u00d7", "blamed"));
  if (change) shape.append(drawMark(change.kind, 0, 0, SIGNS[change.kind], `${change.kind} in this stage`));
  if (distant) {
    const names = distant.slice(0, 3).join(" ") + (distant.length > 3 ? " ..." : "");
    shape.append(svg("text", { class: "stub", x: 16, y: -4 }, `${names} \u2198`));
  }
  return shape;
}

// The positions of the arrows that carry a cut's tensors into its consumer.
function arrowsOf(cut, { boxes, arrows }) {
  const crosses = ([tail, head]) =>
    boxes[head].segments.includes(cut.ends[1]) && boxes[tail].values.some(({ name }) => cut.names.includes(name));
  return arrows.flatMap((arrow, at) => (crosses(arrow) ? [at] : []));
}

// Where a cut's mark goes: on an arrow, just outside the producer's frame, or else on the consumer's side that faces it.
function spotOf(cut, graph, taken) {
  const [from, to] = cut.ends.map((end) => graph.groups[end]?.at);
  const routed = cut.arrows.find((at) => graph.arrows[at][3]);
  const isFree = ([x, y]) => taken.every((other) => Math.hypot(x - other[0], y - other[1]) > 19);
  const isIn = ([x, y], [left, top, width, height]) => x > left && x < left + width && y > top && y < top + height;
  if (routed !== undefined) {
    const path = drawn.lines[routed];
    const length = path.getTotalLength();
    for (let along = 12; along < length - 12; along += 4) {
      const { x, y } = path.getPointAtLength(along);
      if (!(from && isIn([x, y], from)) && isFree([x, y])) return [x, y];
    }
  }
  const [left, top, width, height] = to || membersOf(here.stage, cut.ends[1])[0]?.at || from || [0, 0, 0, 0];
  const [x, y] = from ? [from[0] + from[2] / 2, from[1] + from[3] / 2] : [Infinity, top];
  const spot = [x < left + width / 2 ? left : left + width, Math.min(Math.max(y, top + 30), top + height)];
  while (!isFree(spot)) spot[1] += 20;
  return spot;
}

function drawCuts(stage) {
  const taken = [];
  return cutsOf(stage).map((cut) => {
    cut.arrows ||= arrowsOf(cut, stage.graph);
    for (const at of cut.arrows) drawn.lines[at].classList.add("crossing");
    taken.push((cut.spot ||= spotOf(cut, stage.graph, taken)));
    const why = cut.reasons.map(({ text }) => text).join("\n") || "No reason was found.";
    const mark = drawMark("cut", ...cut.spot, "\u2702\ufe0e", `${cut.title}\n${why}`);
    Object.assign(mark.dataset, { kind: "cut", id: cut.id });
    return mark;
  });
}

function draw(stage) {
  const { boxes, arrows, groups } = stage.graph;
  const marks = boxes.map(() => ({}));
  for (const finding of stage.findings.filter(({ severity }) => severity !== "note")) {
    for (const { index } of boxesOf(stage, finding)) if (marks[index].severity !== "error") marks[index].severity = finding.severity;
  }
  for (const [name, change] of changesByName(stage)) {
    if (stage.graph.named.has(name)) marks[stage.graph.named.get(name).index].change = change;
  }
  const { blame } = stage.compilation;
  const blamed = blame?.stage === stage.index && stage.graph.named.get(blame.tensor);
  if (blamed) marks[blamed.index].isBlamed = true;
  for (const [tail, head, role, route] of arrows) {
    if (!route && role !== "update") (marks[head].distant ||= []).push(boxes[tail].name);
  }
  drawn = {
    frames: groups.map((group) => group.at && drawGroup(group)),
    lines: arrows.map((arrow) => drawArrow(arrow, boxes)),
    titles: groups.map((group, at) => group.at && drawTitle(group, at)),
    shapes: boxes.map((box) => drawBox(box, marks[box.index])),
  };
  if (blame?.stage === stage.index) drawn.frames[blame.segment]?.classList.add("blamed");
  scene.replaceChildren();
  for (const part of Object.values(drawn).flat()) if (part) scene.append(part);
  drawn.cuts = drawCuts(stage);
  for (const mark of drawn.cuts) scene.append(mark);
}

function highlight() {
  const { stage, kind, id } = here;
  const chosen = selectedAt(here);
  for (const element of scene.querySelectorAll(".selected, .lit")) element.classList.remove("selected", "lit");
  if (!chosen) return;
  let lit = [];
  if (kind === "tensor") {
    drawn.shapes[chosen.index].classList.add("selected");
    lit = stage.graph.arrows.flatMap(([tail, head], at) => (tail === chosen.index || head === chosen.index ? [at] : []));
  } else if (kind === "segment") {
    drawn.frames[id]?.classList.add("selected");
    for (const box of membersOf(stage, Number(id))) drawn.shapes[box.index].classList.add("lit");
  } else {
    drawn.cuts[cutsOf(stage).indexOf(chosen)].classList.add("selected");
    lit = chosen.arrows;
  }
  for (const at of lit) drawn.lines[at].classList.add("lit");
}

function revealPlace(place) {
  const chosen = selectedAt(place);
  if (!chosen) return;
  if (place.kind === "tensor") return reveal(chosen.at);
  if (place.kind === "cut") return reveal([chosen.spot[0] - 110, chosen.spot[1] - 90, 220, 180]);
  const members = membersOf(place.stage, Number(place.id));
  const area = chosen.at || members[0]?.at;
  if (!area) return;
  if (zoomToFit(area) >= camera.zoom && camera.zoom >= READABLE) reveal(area);
  else visit(area, members);
}
