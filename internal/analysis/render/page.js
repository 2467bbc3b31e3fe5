// Sorts a table by the column whose heading is chosen. A cell's data-v is its value.
function sortBy(heading) {
  const table = heading.closest("table"), column = heading.cellIndex;
  const descending = heading.getAttribute("aria-sort") !== "descending";
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const a = first.cells[column], b = second.cells[column];
    const order = "v" in a.dataset && "v" in b.dataset ? a.dataset.v - b.dataset.v : collator.compare(a.textContent, b.textContent);
    return descending ? -order : order;
  });
  table.tBodies[0].append(...rows);
}
for (const heading of document.querySelectorAll("th")) {
  heading.tabIndex = 0;
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}
