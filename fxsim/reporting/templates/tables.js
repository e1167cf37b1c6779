// Tables sort by any column, show their first rows, and shrink or stack their cells where a row is too wide.

const LONGEST_IN_A_COLUMN = 10; // characters, when cells are stacked
const byText = new Intl.Collator("en", { numeric: true }).compare;

function setUpTable(table) {
  const headings = [...table.tHead.rows[0].cells];
  for (const cell of table.querySelectorAll("td")) {
    cell.dataset.label = headings[cell.cellIndex].textContent;
    cell.classList.toggle("roomy", cell.textContent.length > LONGEST_IN_A_COLUMN);
  }
  for (const heading of headings) {
    heading.querySelector("button")?.addEventListener("click", () => sortBy(table, heading));
  }
  const more = table.parentElement.querySelector(".more");
  more?.querySelector("button").addEventListener("click", () => {
    table.dataset.shown = Infinity;
    more.hidden = true;
    hideLaterRows(table);
    fitTable(table);
  });
  hideLaterRows(table);
}

function hideLaterRows(table) {
  [...table.tBodies[0].rows].forEach((row, place) => (row.hidden = place >= Number(table.dataset.shown)));
}

// Numbers start with the highest and text with the first. Cells without a value come last either way.
function sortBy(table, heading) {
  const isNumeric = heading.classList.contains("number");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric;
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, number: isNumeric ? Number(text.replace(/[,%]/g, "")) : NaN };
  });
  const isBlank = ({ text }) => text === "" || text === "n/a";
  const rising = (a, b) => a.number - b.number || byText(a.text, b.text);
  keyed.sort((a, b) => isBlank(a) - isBlank(b) || (descending ? rising(b, a) : rising(a, b)));
  table.tBodies[0].replaceChildren(...keyed.map(({ row }) => row));
  for (const each of heading.parentElement.cells) each.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  hideLaterRows(table);
  fitTable(table);
}

function fitTable(table) {
  for (const form of ["", "dense", "stacked"]) {
    table.className = form;
    if (table.offsetWidth <= table.parentElement.clientWidth) return;
  }
}
