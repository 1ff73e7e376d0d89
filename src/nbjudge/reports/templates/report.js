const table = document.getElementById("students");
const filter = document.getElementById("filter");
const more = document.getElementById("more");
const words = new Intl.Collator(undefined, { numeric: true });
let rows = [...table.tBodies[0].rows];
let limit = Number(table.dataset.limit);

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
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
      : sign * (numeric ? a.key - b.key : words.compare(a.key, b.key)));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  rows = keyed.map(({ row }) => row);
  draw();
}

function draw() {
  const wanted = filter.value.trim().toLowerCase();
  const matching = rows.filter((row) => row.textContent.toLowerCase().includes(wanted));
  const drawn = matching.slice(0, limit);
  table.tBodies[0].replaceChildren();
  for (const row of drawn) table.tBodies[0].appendChild(row).hidden = false;
  more.hidden = drawn.length === matching.length;
  more.textContent = `Showing ${drawn.length} of ${matching.length}. Show all`;
}

for (const heading of table.tHead.rows[0].cells) {
  heading.addEventListener("click", () => sortBy(heading));
}
filter.addEventListener("input", draw);
more.addEventListener("click", () => {
  limit = Infinity;
  draw();
});
draw();
