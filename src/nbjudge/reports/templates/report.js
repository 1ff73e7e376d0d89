const table = document.getElementById("students");
const rows = [...table.tBodies[0].rows];
const words = new Intl.Collator(undefined, { numeric: true });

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
  // Emptied first, since taking rows one by one out of a drawn table is slow.
  table.tBodies[0].replaceChildren();
  const sorted = document.createDocumentFragment();
  for (const { row } of keyed) sorted.append(row);
  table.tBodies[0].append(sorted);
}

for (const heading of table.tHead.rows[0].cells) {
  heading.addEventListener("click", () => sortBy(heading));
}

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});
