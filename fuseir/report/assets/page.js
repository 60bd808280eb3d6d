"use strict";
// Text from the input is only ever added as a text node, never parsed as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const canvas = byId("canvas");
const scene = byId("scene");
const LISTED = 200;
const READABLE = 0.6;
const camera = { x: 0, y: 0, zoom: 1 };
let stage, shapes, lines, producers, users;
let selected = null;
let matches = [];

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function button(className, action, ...children) {
  const element = html("button", className, ...children);
  if (action) element.addEventListener("click", action);
  else element.disabled = true;
  return element;
}

function some(items, show) {
  const rest = items.length > LISTED ? [html("p", "faint", `and ${items.length - LISTED} more`)] : [];
  return [...items.slice(0, LISTED).map(show), ...rest];
}

// The camera

function move(x, y, zoom) {
  Object.assign(camera, { x, y, zoom });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${zoom})`);
  scene.classList.toggle("distant", zoom < 0.25);
}

function centre([left, top, width, height], zoom) {
  const x = canvas.clientWidth / 2 - (left + width / 2) * zoom;
  move(x, canvas.clientHeight / 2 - (top + height / 2) * zoom, zoom);
}

function zoomToFit([, , width, height]) {
  return Math.min(1.25, (canvas.clientWidth - 32) / (width + 1), (canvas.clientHeight - 32) / (height + 1));
}

function fit(area = [0, 0, ...stage.size]) {
  centre(area, zoomToFit(area));
}

// Shows all of an area if its text stays readable, and otherwise its first op.
function visit(area, members) {
  const ops = members.filter((box) => box.op);
  if (zoomToFit(area) >= READABLE || !ops.length) return fit(area);
  const [left, top, width] = ops.reduce((a, b) => (b.at[1] < a.at[1] ? b : a)).at;
  move(canvas.clientWidth / 2 - (left + width / 2) * 0.9, 110 - top * 0.9, 0.9);
}

function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const zoom = Math.min(4, Math.max(zoomToFit([0, 0, ...stage.size]) / 2, camera.zoom * factor));
  const ratio = zoom / camera.zoom;
  move(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, zoom);
}

// The graph

function drawGroup({ at: [x, y, width, height], colour }) {
  return svg("rect", { class: "segment", x, y, width, height, rx: 10, fill: colour, stroke: colour });
}

function drawTitle({ title, at: [x, y], colour }) {
  const tab = svg("rect", { x, y, width: title.length * 7.3 + 18, height: 20, rx: 10, fill: colour });
  return svg("g", { class: "title" }, tab, svg("text", { x: x + 9, y: y + 14 }, title));
}

function drawArrow([tail, head, role, route]) {
  if (route) return svg("path", { class: `arrow ${role}`, d: `M${route.slice(0, 2)}C${route.slice(2)}` });
  const [from, to] = [stage.boxes[tail].at, stage.boxes[head].at];
  const [x1, y1, x2, y2] = [from[0], from[1] + from[3] / 2, to[0], to[1] + to[3] / 2];
  const bend = Math.min(x1, x2) - 70;
  const className = `arrow ${role} ${role === "update" ? "" : "far"}`;
  return svg("path", { class: className, d: `M${x1},${y1}C${bend},${y1} ${bend},${y2} ${x2},${y2}` });
}

function drawBox(box, index, severity, distantOperands) {
  const [x, y, width, height] = box.at;
  const classes = ["box", box.op ? "" : "input", box.output ? "output" : "", severity || ""];
  const shape = svg(
    "g",
    { class: classes.join(" "), transform: `translate(${x} ${y})`, "data-index": index },
    svg("rect", { width, height, rx: 6 }),
    svg("text", { x: width / 2, y: 17 }, box.label[0]),
    svg("text", { x: width / 2, y: 32, class: "type" }, box.label[1]),
  );
  if (severity) {
    shape.append(svg("circle", { class: "badge", cx: width, r: 9 }), svg("text", { class: "mark", x: width, y: 4 }, "!"));
  }
  if (box.change) shape.append(svg("circle", { class: "change", r: 5 }, svg("title", {}, box.change)));
  if (distantOperands) {
    const names = distantOperands.slice(0, 3).join(" ") + (distantOperands.length > 3 ? " ..." : "");
    shape.append(svg("text", { class: "stub", x: 16, y: -4 }, `${names} \u2198`));
  }
  return shape;
}

function showStage(index) {
  if (!data.stages[index]) return;
  const name = selected === null ? null : stage.boxes[selected].values[0].name;
  const oldSize = stage && String(stage.size);
  stage = data.stages[index];
  byId("stage").selectedIndex = index;
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === data.stages.length - 1;

  const severities = [];
  for (const { severity, boxes } of stage.findings) {
    for (const box of boxes) if (severity !== "note" && severities[box] !== "error") severities[box] = severity;
  }
  const distant = [];
  [producers, users] = [stage.boxes.map(() => []), stage.boxes.map(() => [])];
  for (const [tail, head, role, route] of stage.arrows) {
    if (role === "update") continue;
    producers[head].push(tail);
    users[tail].push(head);
    if (!route) (distant[head] ||= []).push(stage.boxes[tail].values[0].name);
  }
  lines = stage.arrows.map(drawArrow);
  shapes = stage.boxes.map((box, at) => drawBox(box, at, severities[at], distant[at]));
  scene.replaceChildren();
  const groups = stage.groups.filter((group) => group.at);
  for (const part of [groups.map(drawGroup), lines, groups.map(drawTitle), shapes].flat()) scene.append(part);

  listFindings();
  listSegments();
  selected = null;
  const again = stage.boxes.findIndex((box) => box.values.some((value) => value.name === name));
  select(again < 0 ? null : again);
  search();
  if (oldSize === String(stage.size)) return;
  if (again >= 0 && zoomToFit([0, 0, ...stage.size]) < READABLE) goTo(again);
  else visit([0, 0, ...stage.size], stage.boxes);
}

// The panel

function findingRow({ severity, code, line, message, boxes }) {
  const heading = html("b", "", `${severity}: ${code}${line ? `, line ${line}` : ""}`);
  return button(`row ${severity}`, boxes.length ? () => goTo(boxes[0]) : null, heading, message);
}

function listFindings() {
  const order = ["error", "warning", "note"];
  const found = [...stage.findings].sort((a, b) => order.indexOf(a.severity) - order.indexOf(b.severity));
  const rows = found.length ? some(found, findingRow) : [html("p", "faint", "None.")];
  byId("findings").replaceChildren(html("h3", "", "Findings"), ...rows);
}

function listSegments() {
  const rows = some(stage.groups, (group, index) => {
    const members = stage.boxes.filter((box) => box.segments.includes(index));
    const action = members.length ? () => visit(group.at || members[0].at, members) : null;
    const size = html("span", "faint", `, ${members.length} op${members.length === 1 ? "" : "s"}`);
    const row = button("row", action, group.title, size);
    row.style.borderColor = group.colour;
    return row;
  });
  byId("segments").replaceChildren(...(rows.length ? [html("h3", "", "Segments"), ...rows] : []));
}

function links(id, title, indices) {
  const link = (index) => button("link", () => goTo(index), stage.boxes[index].label[0]);
  const list = html("div", "", ...(indices.length ? some(indices, link) : [html("p", "faint", "None.")]));
  list.id = id;
  return [html("h3", "", title), list];
}

function describeValue({ name, type, axes, facts }) {
  const rows = axes.map((axis) => html("tr", "", ...axis.map((cell) => html("td", "", cell))));
  return [
    html("h2", "", `${name} `, html("span", "faint", type)),
    ...facts.map((fact) => html("p", "", fact)),
    ...(rows.length ? [html("table", "", ...rows)] : []),
  ];
}

function describe(index) {
  const box = stage.boxes[index];
  return [
    ...box.values.flatMap(describeValue),
    ...box.segments.map((segment) => html("p", "faint", stage.groups[segment].title)),
    ...(box.change ? [html("p", "faint", `${box.change} in this stage`)] : []),
    html("h3", "", box.line ? `Source, line ${box.line}` : "Source"),
    ...[box.op, box.source].filter(Boolean).map((text) => html("pre", "", text)),
    ...links("producers", "Producers", producers[index]),
    ...links("users", "Users", users[index]),
    ...some(stage.findings.filter((found) => found.boxes.includes(index)), findingRow),
  ];
}

function select(index) {
  if (selected !== null) shapes[selected].classList.remove("selected");
  selected = index;
  stage.arrows.forEach(([tail, head], at) => lines[at].classList.toggle("lit", tail === index || head === index));
  if (index === null) {
    const hint = "Click a tensor for its axes, source, producers and users. Drag or scroll to move, and Ctrl+scroll to zoom.";
    byId("details").replaceChildren(html("p", "faint", hint));
    return;
  }
  shapes[index].classList.add("selected");
  byId("details").replaceChildren(...describe(index));
  byId("details").scrollIntoView();
}

function goTo(index) {
  select(index);
  centre(stage.boxes[index].at, Math.max(camera.zoom, 0.9));
}

// Search

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const words = query.split(/\s+/);
  const where = (test) => stage.boxes.flatMap((box, at) => (test(box) ? [at] : []));
  const text = (box) => [box.label[0], box.op, ...box.values.flatMap((value) => [value.type, ...value.axes.flat(), ...value.facts])];
  // A whole name finds that value, so that T1 does not also find T10.
  matches = query ? where((box) => box.values.some((value) => value.name.toLowerCase() === query)) : [];
  if (query && !matches.length) {
    matches = where((box) => words.every((word) => (box.text ||= text(box).join(" ").toLowerCase()).includes(word)));
  }
  const found = new Set(matches);
  shapes.forEach((shape, at) => shape.classList.toggle("match", found.has(at)));
  byId("matches").textContent = query ? `${matches.length} found` : "";
}

function nextMatch(step) {
  if (!matches.length) return;
  const current = matches.indexOf(selected);
  const at = current < 0 ? (step > 0 ? 0 : matches.length - 1) : (current + step + matches.length) % matches.length;
  goTo(matches[at]);
  byId("matches").textContent = `${at + 1} of ${matches.length}`;
}

// Events

let drag = null;
canvas.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  drag = { x: event.clientX, y: event.clientY, from: { ...camera }, box: event.target.closest(".box"), moved: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
  drag.moved ||= Math.hypot(dx, dy) > 4;
  if (drag.moved) move(drag.from.x + dx, drag.from.y + dy, camera.zoom);
});
canvas.addEventListener("pointerup", () => {
  if (drag && !drag.moved) select(drag.box ? Number(drag.box.dataset.index) : null);
  drag = null;
});
canvas.addEventListener("pointercancel", () => (drag = null));
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const frame = canvas.getBoundingClientRect();
  const unit = event.deltaMode ? 20 : 1;
  if (event.ctrlKey || event.metaKey) {
    zoomBy(Math.exp(-event.deltaY * unit * 0.004), event.clientX - frame.left, event.clientY - frame.top);
  } else {
    move(camera.x - event.deltaX * unit, camera.y - event.deltaY * unit, camera.zoom);
  }
}, { passive: false });

const stepStage = (step) => showStage(byId("stage").selectedIndex + step);
byId("stage").addEventListener("change", () => stepStage(0));
byId("previous").addEventListener("click", () => stepStage(-1));
byId("next").addEventListener("click", () => stepStage(1));
byId("smaller").addEventListener("click", () => zoomBy(1 / 1.4));
byId("larger").addEventListener("click", () => zoomBy(1.4));
byId("fit").addEventListener("click", () => fit());
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => event.key === "Enter" && nextMatch(event.shiftKey ? -1 : 1));
document.addEventListener("keydown", (event) => {
  const action = { "/": () => byId("search").focus(), "[": () => stepStage(-1), "]": () => stepStage(1), Escape: () => select(null) }[event.key];
  if (!action || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
});

document.title = `${data.source} - fuseir`;
byId("source").textContent = data.source;
for (const { title } of data.stages) byId("stage").append(new Option(title));
showStage(data.first);
