// Going from place to place, by link, pointer, keyboard and the browser's history.

function show(place, notice = "") {
  const before = here;
  const hadFocus = byId("panel").contains(document.activeElement);
  here = place;
  fill("notice", notice);
  const { stage } = place;
  if (stage !== before?.stage) {
    byId("stage").selectedIndex = stage.index;
    byId("previous").setAttribute("aria-disabled", stage.index === 0);
    byId("next").setAttribute("aria-disabled", stage.index === data.stages.length - 1);
    draw(stage);
    showStage();
    search();
    const { size, boxes } = stage.graph;
    if (String(size) !== String(before?.stage.graph.size)) visit(wholeArea(), boxes);
    if (!selectedAt(place)) revealNews();
  }
  highlight();
  showSelection();
  for (const element of byId("overview").querySelectorAll("a")) element.href = urlOf(element.place());
  if (place.kind || stage !== before?.stage) byId("panel").scrollTop = 0;
  // The link that had the focus may be gone.
  if (hadFocus && !byId("panel").contains(document.activeElement)) byId(place.kind ? "details" : "overview").focus();
  byId("announcement").textContent = [stage.title, byId("details").querySelector("h2")?.textContent].filter(Boolean).join(", ");
}

// What is blamed in this stage, or else the first thing that a pass changed.
function revealNews() {
  const { stage } = here;
  const { blame } = stage.compilation;
  if (blame?.stage === stage.index) revealPlace(placeOfBlame(blame));
  else if (stage.pass) revealPlace(placeOf(stage, "tensor", changesByName(stage).keys().next().value));
}

let wasWalking = false;

// A walk with the arrow keys is one step for Back.
function go(place, { isWalking = false, isInSight = false } = {}) {
  const isNew = urlOf(place) !== urlOf(here);
  show(place);
  if (!isInSight) revealPlace(place);
  if (!isNew) return;
  try {
    history[isWalking && wasWalking ? "replaceState" : "pushState"](null, "", urlOf(place));
  } catch {
    // Browsers refuse this in a sandboxed frame, and when it comes too fast.
  }
  wasWalking = isWalking;
}

function followUrl() {
  wasWalking = false;
  show(...readUrl(location.hash));
  revealPlace(here);
}

function stepStage(step) {
  const stage = data.stages[here.stage.index + step];
  if (stage) go(carriedTo(stage));
}

// Up and down follow the arrows, and left and right stay in the row.
function walk(key) {
  const { boxes } = here.stage.graph;
  const box = here.kind === "tensor" && selectedAt(here);
  const middle = ({ at }) => at[0] + at[2] / 2;
  let next;
  if (box) {
    const row = boxes.filter((other) => Math.abs(other.at[1] - box.at[1]) < 1);
    const candidates = {
      ArrowUp: box.producers,
      ArrowDown: box.users,
      ArrowLeft: row.filter((other) => middle(other) < middle(box)),
      ArrowRight: row.filter((other) => middle(other) > middle(box)),
    }[key];
    const distance = (other) => Math.hypot(middle(other) - middle(box), other.at[1] - box.at[1]);
    [next] = [...candidates].sort((a, b) => distance(a) - distance(b));
  } else {
    const chosen = selectedAt(here);
    if (chosen && here.kind === "segment") [next] = membersOf(here.stage, Number(here.id));
    else if (chosen) next = here.stage.graph.named.get(chosen.names[0]);
    next ||= boxes[0];
  }
  if (next) go(placeOf(here.stage, "tensor", next.name), { isWalking: true });
}

function showLegend() {
  byId("legend").firstElementChild.open = true;
  jumpTo("legend");
}

function startSearch() {
  byId("search").focus();
  byId("search").select();
}

const PANS = { ArrowUp: [0, 80], ArrowDown: [0, -80], ArrowLeft: [80, 0], ArrowRight: [-80, 0] };
const KEYS = {
  "/": startSearch,
  "[": () => stepStage(-1),
  "]": () => stepStage(1),
  "+": () => zoomBy(1.4),
  "=": () => zoomBy(1.4),
  "-": () => zoomBy(1 / 1.4),
  0: () => fit(),
  g: () => canvas.focus(),
  p: () => byId(here.kind ? "details" : "overview").focus(),
  "?": showLegend,
  Escape: () => go(placeOf(here.stage)),
};

document.addEventListener("keydown", (event) => {
  const { key, target, shiftKey } = event;
  // Some keyboards make a bracket with AltGr or Option. Alt with an arrow is Back.
  const isChord = event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && key in PANS);
  if (isChord) return;
  if (target === byId("search")) {
    if (key === "Enter") nextMatch(shiftKey ? -1 : 1);
    if (key === "Escape") {
      target.value = "";
      search();
      canvas.focus();
    }
    return;
  }
  if (key in PANS && (target === canvas || target === document.body)) shiftKey ? pan(...PANS[key]) : walk(key);
  else if (Object.hasOwn(KEYS, key) && !(target === byId("stage") && /^\w$/.test(key))) KEYS[key]();
  else return;
  event.preventDefault();
});

byId("panel").addEventListener("click", (event) => {
  const element = event.target.closest("a");
  if (!element || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(element.place());
});

let drag = null;
canvas.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  const target = event.target.closest("[data-kind]")?.dataset;
  drag = { x: event.clientX, y: event.clientY, from: { ...camera }, target, moved: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
  drag.moved ||= Math.hypot(dx, dy) > 4;
  if (drag.moved) move(drag.from.x + dx, drag.from.y + dy, camera.zoom);
});
canvas.addEventListener("pointerup", () => {
  if (drag && !drag.moved) go(placeOf(here.stage, drag.target?.kind, drag.target?.id), { isInSight: true });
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
    pan(-event.deltaX * unit, -event.deltaY * unit);
  }
}, { passive: false });

// What was in the middle stays there.
let room = [canvas.clientWidth, canvas.clientHeight];
addEventListener("resize", () => {
  pan((canvas.clientWidth - room[0]) / 2, (canvas.clientHeight - room[1]) / 2);
  room = [canvas.clientWidth, canvas.clientHeight];
});
addEventListener("hashchange", followUrl);

byId("stage").addEventListener("change", () => go(carriedTo(data.stages[byId("stage").selectedIndex])));
byId("previous").addEventListener("click", () => stepStage(-1));
byId("next").addEventListener("click", () => stepStage(1));
byId("smaller").addEventListener("click", KEYS["-"]);
byId("larger").addEventListener("click", KEYS["+"]);
byId("fit").addEventListener("click", KEYS[0]);
byId("help").addEventListener("click", showLegend);
byId("search").addEventListener("input", () => {
  search();
  byId("results").scrollIntoView({ block: "nearest" });
});

function optionOf(stage, notes) {
  if (stage.graph.groups.length) notes.push(count(stage.graph.groups.length, "segment"));
  else if (stage.changed !== null) notes.push(stage.changed ? "changed" : "no change");
  if (stage.compilation.blame?.stage === stage.index) notes.push("blamed");
  else if (stage.findings.some(({ severity }) => severity === "error")) notes.push("has errors");
  return new Option(stage.title + (notes.length ? ` (${notes.join(", ")})` : ""));
}

for (const { stages, worker, repeats } of data.compilations) {
  const notes = [worker, repeats > 1 && count(repeats, "time")].filter(Boolean);
  if (stages.length === 1 || (data.compilations.length === 1 && !notes.length)) {
    for (const stage of stages) byId("stage").append(optionOf(stage, [...notes]));
  } else {
    const group = html("optgroup", "", stages.map((stage) => optionOf(stage, [])));
    group.label = [`${stages[0].key} to ${stages.at(-1).key}`, ...notes].join(", ");
    byId("stage").append(group);
  }
}
document.title = `${data.source} - fuseir`;
byId("source").textContent = data.source;
followUrl();
