// Asks the server (runtime/dashboard.py) what is new, and redraws only what is. The address is #pipeline/report.
"use strict";

const RUNS = "~runs";
const byId = (id) => document.getElementById(id);
const choices = new Map();
const drawn = new Map();
let timer;
let turn = 0;

async function get(path) {
  const answer = await fetch(path);
  if (answer.status === 401 || answer.status === 403) throw new Error("You are not logged in, or may not see this.");
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

function whenChanged(id, state, draw) {
  const mark = JSON.stringify(state);
  if (drawn.get(id) !== mark) draw(byId(id));
  drawn.set(id, mark);
}

function link(href, current, ...children) {
  return element("a", { href, ariaCurrent: current ? "page" : null }, ...children);
}

async function update(isLatest) {
  const [wanted, page] = location.hash.slice(1).split("/").map(decodeURIComponent);
  const site = await get("pipelines");
  const { pipelines } = site;
  const first = pipelines.find((one) => one.has_reports) ?? pipelines[0];
  const name = (pipelines.find((one) => one.name === wanted) ?? first)?.name;
  if (!name) {
    whenChanged("report", null, (root) => root.replaceChildren(element("p", {}, "Nothing has run yet.")));
    return site;
  }
  const query = `pipeline=${encodeURIComponent(name)}`;
  const { reports, runs } = await get(`pipeline?${query}`);
  const report = page === RUNS ? undefined : (reports.find((one) => one.name === page) ?? reports[0]);
  const address = report && `${query}&report=${encodeURIComponent(report.name)}`;
  const state = report ? [address, report.made] : runs;
  const sheet = report && drawn.get("report") !== JSON.stringify(state) ? await get(`sheet?${address}`) : runs;
  if (!isLatest()) return site;

  document.title = `${report?.title ?? name} - Headrace`;
  document.body.classList.toggle("several", pipelines.length > 1);
  whenChanged("pipelines", [pipelines, name], (nav) => {
    const dot = (status) => element("i", { className: status, title: status });
    nav.replaceChildren(...pipelines.map((one) => link(`#${one.name}`, one.name === name, dot(one.status), one.name)));
  });
  const { status } = pipelines.find((one) => one.name === name);
  whenChanged("tabs", [name, reports, address, status], (nav) => {
    nav.replaceChildren(
      ...reports.map((one) => link(`#${name}/${one.name}`, one === report, one.title)),
      link(`#${name}/${RUNS}`, !report, "Runs ", element("span", { className: `status ${status}` }, status)),
    );
    if (report) nav.append(element("a", { href: `page?${address}`, className: "download" }, "Download"));
  });
  if (!choices.has(address)) choices.set(address, new Map());
  whenChanged("report", state, (root) => showReport(root, sheet, choices.get(address)));
  return site;
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  let seconds = 5;
  try {
    if (!document.hidden || !drawn.size) seconds = (await update(() => mine === turn)).refresh;
    byId("trouble").hidden = true;
  } catch (error) {
    const cause = error instanceof TypeError ? "The server does not answer." : error.message;
    Object.assign(byId("trouble"), { hidden: false, textContent: `This page is not up to date. ${cause}` });
  }
  if (mine === turn) timer = setTimeout(refresh, seconds * 1000);
}

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
