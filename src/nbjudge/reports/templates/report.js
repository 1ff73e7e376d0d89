const [table, filter, group, state, more, found] =
  ["students", "filter", "group", "status", "more", "found"].map((id) => document.getElementById(id));
const words = new Intl.Collator(undefined, { numeric: true });
let rows = [];
let limit = Number(table.dataset.limit);
let order = null; // {title, sign} of the sorted column

// Without case, accents or apostrophes, so that "Семенов" finds "Семёнов", "Muller" finds "Müller"
// and "O'Brien" finds "O’Brien".
const folded = (text) =>
  text.replace(/['’‘ʼ`´]/g, "").normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

// The reader finds the table as they left it. A browser may forbid a local file to store anything.
const memory = `report ${location.pathname}`;

function remember() {
  const left = { order, values: [filter, group, state].map((field) => field.value) };
  try { sessionStorage.setItem(memory, JSON.stringify({ ...left, all: limit === Infinity })); } catch {}
}

function recall() {
  let left = null;
  try { left = JSON.parse(sessionStorage.getItem(memory)); } catch {}
  if (!left) return;
  [filter.value, group.value, state.value] = left.values;
  if (group.selectedIndex < 0) group.value = "";
  order = left.order;
  if (left.all) limit = Infinity;
}

function sort() {
  const headings = [...table.tHead.rows[0].cells];
  const heading = headings.find((cell) => cell.firstChild.title === order?.title);
  for (const other of headings) other.ariaSort = null;
  if (!heading) return;
  heading.ariaSort = order.sign > 0 ? "ascending" : "descending";
  const numeric = heading.classList.contains("n");
  const keyed = rows.map((row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    const key = numeric ? parseFloat(text) : text;
    return { row, key, blank: numeric ? Number.isNaN(key) : ["", "unknown"].includes(text) };
  });
  // No mark is not a low mark, so it comes last in both directions.
  keyed.sort((a, b) =>
    a.blank || b.blank
      ? a.blank - b.blank
      : order.sign * (numeric ? a.key - b.key : words.compare(a.key, b.key)));
  rows = keyed.map(({ row }) => row);
}

function matches(row, typed) {
  const data = row.dataset;
  const statuses = [data.status, ..."waiting" in data ? ["needs a person"] : []];
  const who = folded(`${row.cells[0].textContent} ${data.id} ${data.also ?? ""}`);
  // A part of a name will do, but a group is named whole: B1 is not B11.
  const isFound = typed.split(/\s+/).every((word) => who.includes(word))
    || [folded(data.group), ...statuses].includes(typed);
  return isFound && ["", data.group].includes(group.value) && ["", ...statuses].includes(state.value);
}

function draw() {
  const typed = folded(filter.value);
  const matching = rows.filter((row) => matches(row, typed));
  const drawn = matching.slice(0, limit);
  table.tBodies[0].replaceChildren();
  for (const row of drawn) table.tBodies[0].appendChild(row).hidden = false;
  more.hidden = drawn.length === matching.length;
  more.textContent = `Showing ${drawn.length} of ${matching.length}. Show all`;
  found.value = matching.length === rows.length ? "" : `Found ${matching.length} of ${rows.length}`;
  remember();
}

function readRows() {
  rows = [...table.tBodies[0].rows];
  sort();
  draw();
}

table.addEventListener("click", (event) => {
  const heading = event.target.closest("th");
  if (!heading) return;
  order = { title: heading.firstChild.title, sign: heading.ariaSort === "ascending" ? -1 : 1 };
  sort();
  draw();
});
for (const field of [filter, group, state]) field.addEventListener("input", draw);
more.addEventListener("click", () => {
  limit = Infinity;
  draw();
});
recall();
readRows();
