// Draws the matrix from the page's data. The address's fragment holds the whole view, so any view
// and any cell can be linked to. Text only ever enters the page as text nodes.
"use strict";

const PAGE_OF_TARGETS = 25;
const MOST_LISTED = 200;
const NO_RECORD = ".";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const controls = [...document.querySelectorAll("#filters [name]")];
const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

// How each status looks. `side` is what two targets must share to agree; without a verdict, none.

const LOOKS = {
  SUPPORTED: { symbol: "✓", style: "passed", side: "passed" },
  DEGRADED: { symbol: "✓~", style: "passed", side: "passed" },
  PARTIALLY_SUPPORTED: { symbol: "◐", broken: "◐!", style: "partly", side: "partly" },
  NOT_SUPPORTED: { symbol: "○", broken: "✕", style: "absent", side: "not" },
  AUTH_REQUIRED: { symbol: "A", style: "unsettled" },
  UNKNOWN: { symbol: "?", style: "unsettled" },
  NOT_TESTED: { symbol: "–", style: "untested" },
};

function outcome(status, violation) {
  const look = LOOKS[status];
  if (!violation) return { ...look, status, words: status };
  const words = `${status}, a ${violation} violation`;
  return { ...look, status, violation, words, symbol: look.broken, style: violation.toLowerCase() };
}

const OUTCOMES = new Map(
  Object.entries(data.outcomes)
    .filter(([, [status, violation]]) => !violation || LOOKS[status].broken)
    .map(([letter, pair]) => [letter, outcome(...pair)]),
);
const mark = ({ style, symbol }) => element("span", { class: `mark ${style}` }, symbol);

// The view, as the fragment holds it.

const DEFAULTS = {
  group: data.groups[0][0],
  revision: data.revision,
  status: "",
  level: "",
  q: "",
  targets: "",
  disagree: "",
  page: "1",
  cell: "", // "probe revision target", or "probe revision outcome" for all that share one
};
const targetByKey = new Map(data.targets.map((target, index) => [target.key, index]));
let view = { ...DEFAULTS };
let drawn = null; // the fragment of the view that the grid shows

// The group and the revision are always spelled out: a later report may have other defaults.
function fragment(changes) {
  const isKept = ([name, value]) => value !== DEFAULTS[name] || ["group", "revision"].includes(name);
  return `#${new URLSearchParams(Object.entries({ ...view, ...changes }).filter(isKept))}`;
}

function go(changes) {
  history.replaceState(null, "", fragment(changes));
  show();
}

function readView() {
  const given = new URLSearchParams(location.hash.slice(1));
  view = Object.fromEntries(Object.entries(DEFAULTS).map(([k, v]) => [k, given.get(k) ?? v]));
  if (!data.groups.some(([id]) => id === view.group)) view.group = DEFAULTS.group;
  for (const control of controls) {
    const { name, options } = control;
    if (options && ![...options].some(({ value }) => value === view[name])) {
      view[name] = DEFAULTS[name];
    }
    if (control.type === "checkbox") control.checked = Boolean(view[name]);
    else if (control.value !== view[name]) control.value = view[name];
  }
}

function openedCell() {
  const [id, revision, which] = view.cell.match(/^(.*) (\S+) (\S+)$/)?.slice(1) ?? [];
  const probe = data.probes.find((probe) => probe.id === id);
  const letters = probe && Object.hasOwn(probe.cells, revision) ? probe.cells[revision] : "";
  const index = targetByKey.get(which);
  const letter = index === undefined ? which : letters[index];
  return letters && OUTCOMES.has(letter) ? { probe, revision, letters, index, letter } : null;
}

// Choosing rows and columns.

function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (...texts) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
}

function isWanted({ status, violation }) {
  return view.status === "violation" ? Boolean(violation) : [status, ""].includes(view.status);
}

function tally(letters, columns) {
  const counts = new Map();
  for (const index of columns) counts.set(letters[index], (counts.get(letters[index]) ?? 0) + 1);
  return [...OUTCOMES].flatMap(([letter, outcome]) =>
    counts.has(letter) ? [{ ...outcome, letter, count: counts.get(letter) }] : [],
  );
}

function chosen(group) {
  const all = data.probes
    .filter((probe) => probe.group === group)
    .flatMap((probe) => Object.entries(probe.cells).map(([revision, letters]) => ({ probe, revision, letters })))
    .filter(({ revision }) => ["all", revision].includes(view.revision));
  const isTarget = matcher(view.targets);
  const isProbe = matcher(view.q);
  const columns = [...data.targets.keys()]
    .filter((index) => isTarget(data.targets[index].title, data.targets[index].server))
    .filter((index) => all.some(({ letters }) => letters[index] !== NO_RECORD));
  const rows = all
    .filter(({ probe }) => [probe.level, ""].includes(view.level))
    .filter(({ probe }) => isProbe(probe.id, probe.claim, probe.section))
    .map((row) => ({ ...row, outcomes: tally(row.letters, columns) }))
    .filter(({ outcomes }) => outcomes.some(isWanted))
    .filter(({ outcomes }) => !view.disagree || new Set(outcomes.flatMap((o) => o.side ?? [])).size > 1);
  return { rows, columns };
}

// The grid. Its columns are targets or, in a summary of many, numbers of targets.

function cell(row, which, outcome, text, label) {
  const name = `${row.probe.id} ${row.revision} ${which}`;
  const href = `${drawn}&cell=${encodeURIComponent(name)}`;
  const link = element("a", { href, title: label, "aria-label": label, tabindex: -1 }, text);
  link.dataset.cell = name;
  return element("td", { class: outcome.style + (isWanted(outcome) ? "" : " dimmed") }, link);
}

function targetColumn(index) {
  const { key, name, access, title, server } = data.targets[index];
  const short = name.length > 30 ? name.replace(/^https?:\/\//, "") : name;
  // Addresses and commands often differ only at their ends.
  const shown = short.length > 26 ? `${short.slice(0, 13)}…${short.slice(-12)}` : short;
  return {
    heading: [element("span", {}, shown), element("small", {}, access)],
    title: [title, server].filter(Boolean).join("\n"),
    cell(row) {
      const outcome = OUTCOMES.get(row.letters[index]);
      if (!outcome) return element("td", { title: "No record" });
      return cell(row, key, outcome, outcome.symbol, `${title}: ${outcome.words}`);
    },
  };
}

function countColumn([letter, outcome]) {
  const { status, violation, words } = outcome;
  const note = violation ? `${violation} violation` : LOOKS[status].broken && "no violation";
  const name = status.replace("_", " ").toLowerCase();
  return {
    heading: [element("span", {}, `${outcome.symbol} ${name}`), note && element("small", {}, note)],
    title: words,
    cell(row) {
      const count = row.outcomes.find((found) => found.letter === letter)?.count;
      if (!count) return element("td", {});
      return cell(row, letter, outcome, number(count), `${counted(count, "target")}: ${words}`);
    },
  };
}

function gridRow(row, columns, withTally) {
  const { id, level, claim } = row.probe;
  const label = element(
    "th",
    { scope: "row", title: claim },
    element("span", { class: "probe" }, ...id.split(/(?<=\.)/).flatMap((part) => [part, element("wbr", {})])),
    " ",
    element("small", {}, view.revision === "all" ? `${level} · ${row.revision}` : level),
    element("span", { class: "claim" }, claim.replaceAll("`", "")),
  );
  const counts = (withTally ? row.outcomes : []).map(({ style, symbol, count, words }) =>
    element("span", { class: style, title: words }, `${symbol} ${number(count)}`),
  );
  const cells = columns.map((column) => column.cell(row));
  return element("tr", {}, label, ...cells, element("td", { class: "tally" }, ...counts));
}

function drawGrid(rows, columns, withTally) {
  const headings = columns.map(({ heading, title }) =>
    element("th", { scope: "col", class: "target", title }, element("div", {}, ...heading)),
  );
  const last = element("th", { scope: "col", class: "tally" }, withTally && "On all pages");
  const parts = [element("thead", {}, element("tr", {}, element("th", { scope: "col" }, "Probe"), ...headings, last))];
  let section = null;
  for (const row of rows) {
    if (row.probe.section !== section) {
      section = row.probe.section;
      const title = element("th", { scope: "rowgroup", colspan: columns.length + 2 }, element("span", {}, section));
      parts.push(element("tbody", {}, element("tr", {}, title)));
    }
    parts.at(-1).append(gridRow(row, columns, withTally));
  }
  byId("grid").replaceChildren(...parts);
  byId("grid").querySelector("a")?.setAttribute("tabindex", 0);
  byId("frame").hidden = !rows.length;
  byId("frame").scrollTop = 0;
}

function drawGroups(found) {
  const links = data.groups.map(([id, title]) => {
    const href = fragment({ group: id, page: "1", cell: "" });
    const count = element("small", {}, number(found.get(id).rows.length));
    return element("a", { href, "aria-current": id === view.group }, `${title} `, count);
  });
  byId("groups").replaceChildren(...links);
}

function drawLegend() {
  const rows = data.probes.flatMap((probe) => Object.values(probe.cells));
  const used = [...OUTCOMES].filter(([letter]) => rows.some((letters) => letters.includes(letter)));
  const blank = { style: "untested", symbol: "\u00a0", words: "no record" };
  const entries = [...used.map(([, outcome]) => outcome), blank];
  byId("legend").append(...entries.map((entry) => element("li", {}, mark(entry), entry.words)));
}

function drawMatrix(opened) {
  const found = new Map(data.groups.map(([id]) => [id, chosen(id)]));
  const { rows, columns } = found.get(view.group);
  const asCounts = data.summary && columns.length > PAGE_OF_TARGETS;
  const pages = asCounts ? 1 : Math.max(1, Math.ceil(columns.length / PAGE_OF_TARGETS));
  const place = columns.indexOf(opened?.index);
  const asked = place < 0 ? parseInt(view.page) || 1 : Math.floor(place / PAGE_OF_TARGETS) + 1;
  const page = Math.min(Math.max(asked, 1), pages);
  view.page = String(page);
  if (drawn === fragment({ cell: "" })) return;
  drawn = fragment({ cell: "" });

  const start = (page - 1) * PAGE_OF_TARGETS;
  const onPage = columns.slice(start, start + PAGE_OF_TARGETS);
  const seen = new Set(rows.flatMap((row) => row.outcomes.map(({ letter }) => letter)));
  const counts = [...OUTCOMES].filter(([letter]) => seen.has(letter));
  drawGroups(found);
  byId("grid").classList.toggle("many", !asCounts && onPage.length > 6);
  drawGrid(rows, asCounts ? counts.map(countColumn) : onPage.map(targetColumn), pages > 1);

  let targets = counted(columns.length, "target");
  if (pages > 1) targets = `targets ${start + 1} to ${start + onPage.length} of ${columns.length}`;
  if (asCounts) targets += `, counted. Search for ${PAGE_OF_TARGETS} or fewer to see each`;
  const hint = view.revision === "all" ? "" : ` at ${view.revision}`;
  byId("shown").textContent = rows.length
    ? `${counted(rows.length, "row")} · ${targets}`
    : `No result${hint} matches these filters.`;
  byId("pager").hidden = pages === 1 || !rows.length;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
}

// The panel.

const unpacked = new Map();

function detailsOf(index) {
  if (!unpacked.has(index)) {
    const bytes = Uint8Array.from(atob(byId(`details-${index}`).textContent), (c) => c.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(index, new Response(stream).json());
  }
  return unpacked.get(index);
}

function copyButton(label, text, source) {
  const button = element("button", { type: "button" }, label);
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      if (source) getSelection().selectAllChildren(source);
      button.textContent = source ? "Selected: copy it with the keyboard" : "Copy it from the address bar";
    }
  };
  return button;
}

function fields(pairs) {
  const present = Object.entries(pairs).filter(([, value]) => value);
  return element("dl", {}, ...present.flatMap(([k, v]) => [element("dt", {}, k), element("dd", {}, v)]));
}

function linkTo({ probe, revision }) {
  const unfiltered = fragment({ ...DEFAULTS, group: probe.group, revision, cell: view.cell });
  return copyButton("Copy link", new URL(unfiltered, location.href).href);
}

async function recordPanel(opened) {
  const { probe, revision, index } = opened;
  const { title, server, typed, observed } = data.targets[index];
  const about = { Target: title, "Calls itself": server };
  if (data.summary) {
    return [
      fields({ ...about, "Target observed": observed }),
      element("p", { class: "note" }, "A summary holds no records. This prints them:"),
      element("pre", {}, `mcpprobe history ${typed} ${probe.id} --revision ${revision}`),
      linkTo(opened),
    ];
  }
  const details = await detailsOf(index);
  const record = details.cells[`${probe.id} ${revision}`];
  const isLink = record.spec?.startsWith("https://");
  const citation = element("blockquote", { id: "citation" }, record.citation);
  const periods = record.history.map(([status, span, runs]) =>
    element("li", {}, `${status} · ${span} · ${counted(runs, "run")}`),
  );
  const note = (count, text) => count > 0 && element("p", { class: "note" }, text);
  return [
    fields({
      ...about,
      Date: record.date,
      Expected: record.expected,
      Observed: record.observed,
      Reason: record.reason,
      In: record.subjects,
      Facts: record.facts,
      Specification: isLink ? element("a", { href: record.spec, rel: "noreferrer" }, record.spec) : record.spec,
      Record: element("code", {}, record.id),
    }),
    linkTo(opened),
    element("h3", {}, "Citation"),
    ...(record.citation
      ? [citation, copyButton("Copy citation", record.citation, citation)]
      : [note(1, "Without a verdict there is nothing to cite.")]),
    element("h3", {}, "History"),
    element("ul", { id: "history" }, ...periods.reverse()),
    note(record.moreHistory, `${counted(record.moreHistory, "earlier period")} left out.`),
    record.exchanges.length > 0 && element("h3", {}, "Exchanges"),
    ...record.exchanges.map((key) => element("pre", {}, details.exchanges[key])),
    note(record.moreExchanges, `${counted(record.moreExchanges, "more exchange")} left out.`),
    note(record.exchanges.length, `The whole record: mcpprobe show ${record.id} --format json`),
  ];
}

function listPanel({ probe, revision, letters, letter }) {
  const found = chosen(probe.group).columns.filter((index) => letters[index] === letter);
  const items = found.slice(0, MOST_LISTED).map((index) => {
    const { key, title } = data.targets[index];
    return element("li", {}, element("a", { href: fragment({ cell: `${probe.id} ${revision} ${key}` }) }, title));
  });
  const rest = `The first ${MOST_LISTED} are listed. Search the targets to narrow them.`;
  return [
    element("h3", {}, counted(found.length, "target")),
    found.length > MOST_LISTED && element("p", { class: "note" }, rest),
    element("ul", {}, ...items),
  ];
}

async function drawPanel(opened) {
  const name = view.cell;
  const links = [...byId("grid").querySelectorAll("a")];
  const before = byId("grid").querySelector(".open");
  before?.classList.remove("open");
  if (!name) {
    byId("panel").hidden = true;
    before?.focus();
    return;
  }
  let parts = [element("h2", { id: "panel-title" }, "This report has no such cell.")];
  if (opened) {
    const outcome = OUTCOMES.get(opened.letter);
    parts = [
      element("h2", { id: "panel-title" }, `${opened.probe.id} · ${opened.revision}`),
      element("p", { class: "note" }, opened.probe.claim.replaceAll("`", "")),
      element("p", { id: "verdict" }, mark(outcome), outcome.words),
      ...(opened.index === undefined ? listPanel(opened) : await recordPanel(opened)),
    ];
  }
  if (name !== view.cell) return; // another was opened while this one was unpacked
  const link = links.find((link) => link.dataset.cell === name);
  link?.classList.add("open");
  byId("panel-body").replaceChildren(...parts.filter(Boolean));
  byId("panel").hidden = false;
  byId("panel").scrollTop = 0;
  byId("panel").focus();
  link?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function show() {
  readView();
  const opened = openedCell();
  drawMatrix(opened);
  drawPanel(opened);
}

// The grid is one stop for Tab, and the arrow keys move within it.

function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from || event.altKey || event.metaKey) return;
  event.preventDefault();
  let [row, column] = [from.parentElement.rowIndex, from.cellIndex];
  const { rows } = byId("grid");
  while (rows[(row += step[0])] && rows[0].cells[(column += step[1])]) {
    const link = rows[row].cells[column]?.querySelector("a");
    if (link) {
      event.target.tabIndex = -1;
      link.tabIndex = 0;
      return link.focus();
    }
  }
}

function setTheme(theme) {
  document.documentElement.dataset.theme = byId("theme").value = theme;
}

function start() {
  const [revision, status] = controls;
  revision.append(...data.revisions.map((id) => new Option(id)));
  status.append(...Object.keys(LOOKS).map((name) => new Option(name)));
  drawLegend();
  for (const control of controls) {
    control.oninput = () => {
      const value = control.type === "checkbox" ? (control.checked ? "1" : "") : control.value;
      byId("grid").querySelector(".open")?.classList.remove("open"); // the focus stays here
      go({ [control.name]: value, cell: "", ...(control.name === "targets" && { page: "1" }) });
    };
  }
  byId("reset").onclick = () => go({ ...DEFAULTS, group: view.group });
  byId("previous").onclick = () => go({ page: String(Number(view.page) - 1), cell: "" });
  byId("next").onclick = () => go({ page: String(Number(view.page) + 1), cell: "" });
  byId("close").onclick = () => go({ cell: "" });
  byId("grid").onkeydown = moveFocus;
  addEventListener("keydown", (event) => event.key === "Escape" && view.cell && go({ cell: "" }));
  addEventListener("hashchange", show);
  byId("theme").oninput = (event) => setTheme(event.target.value);
  try {
    setTheme(localStorage.getItem("mcpprobe-theme") ?? "");
    byId("theme").onchange = (event) => localStorage.setItem("mcpprobe-theme", event.target.value);
  } catch {
    // Where storage is forbidden, the choice lasts until the page is closed.
  }
  document.documentElement.classList.add("running");
  show();
}

start();
