// Draws a report (reports/content.py). Data only ever becomes text nodes, never markup.
"use strict";

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

function localTime(iso) {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

function selected(card, menus) {
  const matches = (tag, { chosen, is_period }) =>
    card.grouped ? tag === chosen : is_period ? tag <= chosen : chosen === 0 || tag === chosen;
  return card.records.filter((_, row) => card.menus.every((menu, n) => matches(card.tags[row][n], menus[menu])));
}

function table(card, records) {
  const cell = (tag, column, text) => {
    if (card.statuses && column.label === "Status" && tag === "td") {
      return element(tag, {}, element("span", { className: `status ${text}` }, text));
    }
    return element(tag, { className: column.numeric ? "numeric" : "" }, String(text ?? ""));
  };
  const head = element("tr", {}, ...card.columns.map((column) => cell("th", column, column.label)));
  const rows = records.map((row) => element("tr", {}, ...card.columns.map((c) => cell("td", c, row[c.key]))));
  const whole = element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
  return element("div", { className: "scroll", tabIndex: 0 }, whole);
}

function chart(card, records, views) {
  const plot = element("div", { className: "plot" });
  const figures = element("details", {}, element("summary", {}, "Figures"));
  figures.addEventListener("toggle", () => figures.append(table(card, records)), { once: true });
  // Vega writes into the records, and `ast` lets it run where eval is forbidden.
  const spec = { ...card.spec, data: { format: card.spec.data?.format, values: structuredClone(records) } };
  const draw = () =>
    vegaEmbed(plot, spec, { actions: false, renderer: "svg", ast: true }).catch((error) => {
      plot.replaceChildren(element("p", { className: "quiet" }, `This chart cannot be drawn: ${error.message}`));
    });
  views.push(Promise.resolve().then(draw)); // Once it is in the page, and has a width.
  return [plot, figures];
}

function cardBody(card, records, views) {
  if (card.kind === "text") return [element("p", {}, card.text)];
  if (card.kind === "picture") return [element("img", { src: card.text, alt: card.title })];
  if (card.kind === "number") {
    const text = records[0] ?? card.text;
    return [element("output", { className: card.statuses ? text : text.length > 14 ? "long" : "" }, text)];
  }
  if (!records.length) return [element("p", { className: "quiet" }, card.text)];
  return card.spec && window.vegaEmbed ? chart(card, records, views) : [table(card, records)];
}

function cards(report, views) {
  const groups = [];
  for (const card of report.cards) {
    const className = card.kind === "number" ? "numbers" : "cards";
    if (groups.at(-1)?.className !== className) groups.push(element("div", { className }));
    const ignored = report.menus
      .filter((menu, n) => card.kind !== "text" && !card.menus.includes(n) && (menu.is_period || menu.chosen))
      .map((menu) => menu.label.toLowerCase());
    groups.at(-1).append(
      element(
        "section",
        { className: `card ${card.kind}${card.wide ? " wide" : ""}`, ariaLabel: card.title },
        card.title && element("h2", {}, card.title),
        ...cardBody(card, selected(card, report.menus), views),
        ignored.length > 0 && element("p", { className: "quiet" }, `Not filtered by ${ignored.join(" or ")}.`),
      ),
    );
  }
  return groups;
}

const liveViews = [];

// `choices` holds each menu's option by its text, so that a selection outlives a new run.
function showReport(root, report, choices = new Map()) {
  const body = element("div");
  const draw = () => {
    root.style.minHeight = `${root.offsetHeight}px`; // Or the page would jump while the charts are drawn.
    for (const view of liveViews.splice(0)) view.then((drawn) => drawn?.finalize());
    body.replaceChildren(...cards(report, liveViews));
    Promise.all(liveViews).then(() => (root.style.minHeight = ""));
  };
  const menus = report.menus.map((menu, n) => {
    const kept = menu.options.indexOf(choices.get(n));
    if (kept >= 0) menu.chosen = kept;
    const select = element("select", { ariaLabel: menu.label }, ...menu.options.map((o) => element("option", {}, o)));
    select.selectedIndex = menu.chosen;
    select.addEventListener("change", () => {
      menu.chosen = select.selectedIndex;
      choices.set(n, menu.options[menu.chosen]);
      draw();
    });
    return element("label", {}, menu.label, select);
  });
  const note = [report.made && `Updated ${localTime(report.made)}.`, report.note].filter(Boolean).join(" ");
  const heading = element("div", {}, element("h1", {}, report.title), element("p", { className: "quiet" }, note));
  draw();
  root.replaceChildren(element("header", {}, heading, element("div", { className: "menus" }, ...menus)), body);
}

const embedded = document.getElementById("sheet");
if (embedded) showReport(document.getElementById("report"), JSON.parse(embedded.textContent));
