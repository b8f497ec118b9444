// Lays out the page that page.rs describes.

/** A cell's text. A pair is a range, in which null is an open end. */
function cellText(cell, digits = 5) {
  if (typeof cell === "number") return formatted(cell, digits);
  if (!Array.isArray(cell)) return cell ?? "–";
  // A narrow range needs more digits to tell its ends apart.
  const needed = Math.ceil(Math.log10(Math.abs(cell[0] / (cell[1] - cell[0])))) + 2;
  const shown = Number.isFinite(needed) ? clamped(needed, digits, 15) : digits;
  const [low, high] = cell.map((end) => end !== null && formatted(end, shown));
  if (!low || !high) return low ? `≥ ${low}` : high ? `≤ ${high}` : "any";
  return low === high ? low : `${low} to ${high}`;
}

function buildTable({ headings, rows, left_out, is_shaded, views }) {
  const alignment = headings.map((_, k) => (rows.every((row) => typeof row[k] === "string") ? "" : "number"));
  const cell = (value, k) => {
    const isShaded = is_shaded && typeof value === "number";
    const made = element("td", { className: alignment[k] }, isShaded ? value.toFixed(2) : cellText(value));
    if (isShaded) made.style.background = `rgb(${value < 0 ? "213 94 0" : "0 114 178"} / ${0.45 * value ** 2})`;
    return made;
  };
  const head = element(
    "tr",
    {},
    headings.map((heading, k) => element("th", { className: alignment[k] }, heading)),
  );
  const body = rows.map((row, k) => {
    const made = element("tr", {}, row.map(cell));
    if (Number.isInteger(views[k])) {
      made.firstChild.replaceChildren(element("button", {}, row[0]));
      Object.assign(made, { className: "opens", onclick: () => player.open(views[k]) });
    }
    return made;
  });
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, body));
  return box("frame", scrolling(box("table card", table, left_out > 0 && element("p", {}, `and ${left_out} more`))));
}

/** An element that may scroll, and a line that says so while it does. */
function scrolling(content) {
  const cue = box("cue");
  const update = () => {
    const ways = [content.scrollWidth > content.clientWidth + 1 && "sideways", content.scrollHeight > content.clientHeight + 1 && "down"];
    cue.textContent = ways.some(Boolean) ? `Scroll ${ways.filter(Boolean).join(" and ")} for more` : "";
  };
  new ResizeObserver(() => requestAnimationFrame(update)).observe(content);
  return [content, cue];
}

function buildSection({ title, caption, tables, plots }) {
  const filled = tables.filter((table) => table.rows.length > 0);
  if (filled.length + plots.length === 0) return "";
  return element(
    "section",
    {},
    element("h2", {}, title),
    caption && element("p", { className: "caption" }, caption),
    filled.length > 0 && box("tables", filled.map(buildTable)),
    plots.length > 0 &&
      box(
        "grid",
        plots.map((plot) => new Chart(plot).card),
      ),
  );
}

function buildHeader({ kind, title, file, verdict, tone, facts }) {
  const fact = ([label, value, unit]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, `${cellText(value, 4)} ${unit}`));
  return element(
    "header",
    {},
    box(
      "heading",
      box("kind", element("span", {}, kind), title && file && ` · ${file}`),
      element("h1", {}, title || file || "Untitled scene"),
      box(`verdict ${tone}`, verdict),
    ),
    element("dl", {}, facts.map(fact)),
  );
}

function buildList(className, sentences) {
  return sentences.length > 0
    ? element(
        "ul",
        { className },
        sentences.map((text) => element("li", {}, text)),
      )
    : "";
}

const { page } = JSON.parse(document.getElementById("data").textContent);
const player = page.views.length > 0 && new Player(page.shapes, page.views);
document.title = [page.title || page.file, page.kind].filter(Boolean).join(" · ");
document
  .querySelector("main")
  .append(
    box(
      "top",
      buildHeader(page),
      page.warnings.length > 0 && scrolling(buildList("warnings", page.warnings)),
      box("summary", page.summary.map(buildSection)),
      player.root,
    ),
    buildList("notes", page.notes),
    ...page.details.map(buildSection),
  );
