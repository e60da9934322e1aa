// @ts-check

/**
 * A task. Times are in seconds and sizes in KiB; 0 means not known.
 * @typedef {[name: string, outcome: string, attempts: number, job: string, host: string,
 *   timeUsed: number, timeAsked: number, memoryUsed: number, memoryAsked: number,
 *   command: string, notes: string]} Row
 */

/** Only this many rows are ever in the document, which keeps a large run quick. */
const pageSize = 50;
const outcomeColumn = 1;
const commandColumn = 9;

/**
 * The columns, in the order of a row. Those with a format hold numbers.
 * @type {{title: string, format?: (n: number) => string}[]}
 */
const columns = [
  { title: "Name" },
  { title: "State" },
  { title: "Attempts", format: String },
  { title: "Job" },
  { title: "Host" },
  { title: "Time used", format: duration },
  { title: "Time asked", format: duration },
  { title: "Memory used", format: size },
  { title: "Memory asked", format: size },
  { title: "Command" },
];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const search = /** @type {HTMLInputElement} */ (byId("search"));
const state = /** @type {HTMLSelectElement} */ (byId("state"));
const previous = /** @type {HTMLButtonElement} */ (byId("previous"));
const next = /** @type {HTMLButtonElement} */ (byId("next"));

/** @type {{row: Row, text?: string}[]} */
const tasks = JSON.parse(byId("data").textContent ?? "").map((/** @type {Row} */ row) => ({ row }));
let found = tasks;
let first = 0;

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 10) return `${seconds}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const [n, large, small] = whole < 3600 ? [whole, "m", "s"] : [Math.round(whole / 60), "h", "m"];
  return `${Math.floor(n / 60)}${large}${n % 60 ? (n % 60) + small : ""}`;
}

/** @param {number} kib */
function size(kib) {
  const unit = Math.min(3, Math.floor(Math.log2(kib) / 10));
  const n = kib / 1024 ** unit;
  return Number(n.toFixed(n < 100 ? 1 : 0)) + "KMGT"[unit];
}

/**
 * Adds an element. Text is only ever set as text.
 * @param {Element} parent
 * @param {string} tag
 * @param {string} [text]
 * @param {string} [className]
 */
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

/**
 * @param {Element} line
 * @param {Row} row
 */
function fill(line, row) {
  columns.forEach(({ format }, i) => {
    const value = row[i];
    const cell = add(line, "td", "", format ? "number" : "");
    if (i === outcomeColumn) add(cell, "i", "", row[outcomeColumn].split(" ")[0]);
    if (typeof value === "string") add(cell, i === commandColumn ? "code" : "span", value);
    else if (value > 0 && format) cell.textContent = format(value);
    if (i === commandColumn) add(cell, "div", row[10], "quiet");
  });
}

function draw() {
  const body = byId("rows");
  const page = found.slice(first, first + pageSize);
  body.replaceChildren();
  for (const { row } of page) fill(add(body, "tr"), row);
  byId("shown").textContent = page.length ? `${first + 1} to ${first + page.length} of ${found.length}` : "no task matches";
  previous.disabled = first === 0;
  next.disabled = first + pageSize >= found.length;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = state.value;
  found = tasks.filter((task) => task.row[outcomeColumn].startsWith(wanted) && words.every((word) => {
    task.text ??= task.row.filter((value) => typeof value === "string").join("\n").toLowerCase();
    return task.text.includes(word);
  }));
  first = 0;
  draw();
}

/**
 * Sorts numbers with the largest first and text from A, and the other way at a second click.
 * @param {Element} heading
 * @param {number} column
 */
function sort(heading, column) {
  const was = heading.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : Boolean(columns[column].format);
  for (const other of byId("headings").children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const { compare } = new Intl.Collator("en", { numeric: true });
  tasks.sort((a, b) => {
    const [x, y] = [a.row[column], b.row[column]];
    const order = typeof x === "number" ? x - Number(y) : x === y ? 0 : compare(x, String(y));
    return descending ? -order : order;
  });
  filter();
}

columns.forEach(({ title, format }, i) => {
  const heading = add(byId("headings"), "th", "", format ? "number" : "");
  add(heading, "button", title).onclick = () => sort(heading, i);
});
search.oninput = state.onchange = filter;
previous.onclick = () => { first -= pageSize; draw(); };
next.onclick = () => { first += pageSize; draw(); };
filter();
