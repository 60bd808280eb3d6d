// The grid of a sweep. Only one page of rows is in the document, so it is as quick with many thousands.
const PAGE_ROWS = 200;
const MANY_RELEASES = 6;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isMany = data.releases.length > MANY_RELEASES;
const groups = Object.keys(data.groups);
const isFinding = (row) => row.state === "new" || row.state === "finding";
const rank = (row) => (row.state === "new" ? -1 : groups.indexOf(row.group));
const ordered = [...data.rows].sort((a, b) => rank(a) - rank(b));
const number = (value) => value.toLocaleString("en");
let matching = ordered;
let start = 0;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function details(row) {
  const others = row.id ? data.rows.filter((one) => one.id === row.id && one !== row).map((one) => one.label) : [];
  const more = others.length > 10 ? `, and ${number(others.length - 10)} more` : "";
  const same = others.length ? `The same fusion: ${others.slice(0, 10).join(", ")}${more}` : "";
  const list = element("dl");
  row.cells.forEach((at, column) => {
    // Neighbours that are alike share one entry.
    if (row.cells[column - 1] === at) return;
    let last = column;
    while (row.cells[last + 1] === at) last++;
    const names = [...new Set([column, last])].map((one) => data.releases[one].release).join(" to ");
    const cell = data.cells[at];
    list.append(element("dt", {}, `${names}: ${cell.text}`), ...cell.details.map((text) => element("dd", {}, text)));
  });
  const notes = [row.name, ...row.notes, same].filter(Boolean).map((text) => element("p", {}, text));
  const content = element("div", {}, ...notes, list);
  return element("tr", { className: "details" }, element("td", { colSpan: row.cells.length + 2 }, content));
}

function drawCell(at, column) {
  const { outcome, text, mark } = data.cells[at];
  const cell = element("td", { title: `${data.releases[column].release}: ${text}` }, isMany ? mark : text);
  cell.dataset.outcome = outcome;
  return cell;
}

function drawRow(row) {
  const button = element("button", {}, row.label);
  button.setAttribute("aria-expanded", false);
  const isMarked = row.state === "new" || row.state === "known";
  const state = isMarked ? [element("span", { className: `state ${row.state}` }, row.state)] : [];
  const cells = [element("th", { scope: "row" }, button), ...row.cells.map(drawCell)];
  const line = element("tr", { className: "row" }, ...cells, element("td", {}, ...state, row.remarks));
  line.addEventListener("click", () => {
    const wasOpen = button.getAttribute("aria-expanded") === "true";
    button.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) line.nextSibling.remove();
    else line.after(details(row));
  });
  return line;
}

function draw() {
  const end = Math.min(start + PAGE_ROWS, matching.length);
  byId("rows").replaceChildren(...matching.slice(start, end).map(drawRow));
  byId("shown").textContent = end ? `${number(start + 1)} to ${number(end)} of ${number(matching.length)}` : "no rows";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === matching.length;
  document.querySelector("main").scrollTop = 0;
}

function filter() {
  const query = byId("search").value.trim().toLowerCase();
  const group = byId("group").value;
  const cause = data.causes[byId("cause").value];
  const ofCause = cause && new Set(cause.rows.map((at) => data.rows[at]));
  const holds = (text) => text.toLowerCase().includes(query);
  const cellHolds = data.cells.map((cell) => holds(cell.text) || cell.details.some(holds));
  const isSought = (row) =>
    [row.label, row.name, row.remarks, ...row.notes].some(holds) || row.cells.some((at) => cellHolds[at]);
  const isOfGroup = (row) => !group || (group === "findings" ? isFinding(row) : row.group === group);
  matching = ordered.filter((row) => isOfGroup(row) && (!ofCause || ofCause.has(row)) && isSought(row));
  byId("remark").textContent = cause?.remark || (isMany ? data.legend : "");
  start = 0;
  draw();
}

function turn(pages) {
  start += pages * PAGE_ROWS;
  draw();
}

function option(value, text, size) {
  return element("option", { value }, `${text} (${number(size)})`);
}

function setUp() {
  document.title = byId("title").textContent = data.title;
  byId("summary").textContent = data.summary.join(" ").replaceAll("`", "");
  document.body.classList.toggle("many", isMany);
  const heads = data.releases.map(({ release, build }) =>
    element("th", { className: "release", scope: "col", title: build }, element("span", {}, release)),
  );
  byId("heads").append(element("th", { scope: "col" }, "fusion"), ...heads, element("th", { scope: "col" }, "change"));
  byId("group").append(option("", "all rows", ordered.length));
  byId("group").append(option("findings", "findings", ordered.filter(isFinding).length));
  for (const group of groups) {
    const size = ordered.filter((row) => row.group === group).length;
    if (size) byId("group").append(option(group, data.groups[group], size));
  }
  byId("cause").append(option("", "any cause", data.causes.length));
  data.causes.forEach((cause, at) => byId("cause").append(option(at, cause.signature, cause.rows.length)));
  byId("search").addEventListener("input", filter);
  for (const id of ["group", "cause"]) byId(id).addEventListener("change", filter);
  byId("previous").addEventListener("click", () => turn(-1));
  byId("next").addEventListener("click", () => turn(1));
  filter();
}

setUp();
