// @ts-check
// Shows one compile at a time, and highlights a name wherever it stands. Text is only ever added as text.

/** A string, which may hold anything, or a word. */
const TOKEN = /("(?:[^"\\]|\\.)*"|[\p{L}\p{N}_]+)/u;
/** Where the IR names a result, an instruction, a parameter, a variable, a block or a site. */
const DEFINITION = /"(?:[^"\\]|\\.)*"|(?<=[\s(])([\p{L}_][\p{L}\p{N}_]*)(?= = |: )|^([\p{L}\p{N}_]+)[(:]| as ([\p{L}\p{N}_]+)/gmu;

/** @type {(tag: string, properties: object) => HTMLElement} */
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** @type {(parent: ParentNode, selector: string) => HTMLElement[]} */
const all = (parent, selector) => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);

/** @type {(line: string, names: Set<string>) => HTMLElement} */
function markLine(line, names) {
  const className = /^ *; (exit \d+|safepoint):/.test(line) ? "line exit" : /^ *;/.test(line) ? "line comment" : "line";
  const row = element("div", { className });
  for (const token of line.split(TOKEN)) {
    const name = names.has(token) && element("span", { textContent: token });
    if (name) name.dataset.name = token;
    row.append(name || token);
  }
  row.normalize();
  return row;
}

/** Makes the names clickable, and tints the lines that the stage before did not have. @type {(page: HTMLElement) => void} */
function prepare(page) {
  const forms = all(page, "[data-graph] pre");
  const definitions = forms.flatMap((form) => [...(form.textContent ?? "").matchAll(DEFINITION)]);
  const names = new Set(definitions.flatMap((match) => match.slice(1).filter(Boolean)));
  let before = new Set();
  for (const text of all(page, "pre")) {
    const lines = (text.textContent ?? "").split("\n").filter(Boolean);
    const isLaterForm = forms.indexOf(text) > 0;
    text.replaceChildren();
    lines.forEach((line) => text.appendChild(markLine(line, names)).classList.toggle("new", isLaterForm && !before.has(line)));
    before = new Set(lines);
  }
  showGraph(page, all(page, "[data-graph]").slice(-1)[0]);
}

/** @type {(page: HTMLElement, column: HTMLElement) => void} */
function showGraph(page, column) {
  const caption = element("figcaption", { textContent: `${all(column, "h2")[0].textContent} (click a column's title for its graph)` });
  all(page, "section").forEach((it) => it.classList.toggle("drawn", it === column));
  all(page, "figure")[0].replaceChildren(caption, drawGraph(column.dataset.graph ?? ""));
}

/** Highlights what has the clicked name, and scrolls the other columns to it. @type {(page: HTMLElement, clicked: Element) => void} */
function choose(page, clicked) {
  const wasChosen = clicked.classList.contains("chosen");
  all(page, ".chosen").forEach((it) => it.classList.remove("chosen"));
  if (wasChosen) return;
  all(page, `[data-name="${CSS.escape(clicked.getAttribute("data-name") ?? "")}"]`).forEach((it) => it.classList.add("chosen"));
  for (const view of all(page, "section pre, figure").filter((it) => !it.contains(clicked))) {
    const first = view.querySelector(".chosen");
    if (first) view.scrollTop += first.getBoundingClientRect().top - view.getBoundingClientRect().top - view.clientHeight / 3;
  }
}

const pages = all(document, "article");
const links = pages.map((page, index) => element("a", { href: `#${index + 1}`, textContent: `${index + 1} ${all(page, "h1")[0].textContent}` }));

/** @type {() => void} */
function showPage() {
  const page = pages[Number(location.hash.slice(1)) - 1] ?? pages[0];
  if (!page.querySelector("svg")) prepare(page);
  pages.forEach((it, index) => links[index].toggleAttribute("aria-current", !(it.hidden = it !== page)));
}

addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  const [page, name, column] = [target.closest("article"), target.closest("[data-name]"), target.closest("[data-graph] h2")?.parentElement];
  if (page && name) choose(page, name);
  if (page && column) showGraph(page, column);
});

if (pages.length > 0) {
  all(document, "nav")[0].replaceChildren(...links);
  addEventListener("hashchange", showPage);
  showPage();
}
