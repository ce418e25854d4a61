// Draws the matrix from the page's data. The address's fragment holds the whole view, so any view
// and any cell can be linked to. Text only ever enters the page as text nodes.
"use strict";

const PAGE_OF_TARGETS = 25;
const MOST_LISTED = 200;
const NO_RECORD = ".";
const COVERING = matchMedia("(width < 1100px)"); // where the panel lies over the matrix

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
  PARTIALLY_SUPPORTED: { symbol: "◐", broken: "◐", style: "partly", side: "partly" },
  NOT_SUPPORTED: { symbol: "○", broken: "✕", style: "absent", side: "not" },
  AUTH_REQUIRED: { symbol: "A", style: "unsettled" },
  UNKNOWN: { symbol: "?", style: "unsettled" },
  NOT_TESTED: { symbol: "–", style: "untested" },
};

function outcome(status, violation) {
  const look = LOOKS[status];
  if (!violation) return { ...look, status, words: status };
  const words = `${status}, a ${violation} violation`;
  return { ...look, status, violation, words, symbol: look.broken + violation[0], style: violation.toLowerCase() };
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
  revision: "all",
  status: "",
  level: "",
  q: "",
  targets: "",
  pick: "", // the keys of the targets to compare, with commas between
  disagree: "",
  page: "1",
  cell: "", // "probe revision target", or "probe revision outcome" for all that share one
};
const targetByKey = new Map(data.targets.map((target, index) => [target.key, index]));
let view = { ...DEFAULTS };
let opener = null; // the link that gets the focus back when the panel closes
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

// A cell adds one entry to the browser's history, however many are opened in turn, and closing it
// takes that entry back. So every press of Back changes what is shown.
function follow(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const opens = new URLSearchParams(link.hash.slice(1)).has("cell");
  if (opens && !link.closest("#panel")) opener = link;
  if (opens && view.cell) history.replaceState(history.state, "", link.hash);
  else if (link.hash !== fragment({})) history.pushState(opens ? fragment({}) : null, "", link.hash);
  show();
  if (!opens && link.closest("#findings")) goToMatrix();
}

function closeCell() {
  if (history.state !== fragment({ cell: "" })) return go({ cell: "" });
  history.back();
  view.cell = ""; // at once, or a second Escape would go back again
  drawPanel(null);
}

function goToMatrix() {
  byId("matrix").scrollIntoView();
  byId("groups").querySelector('[aria-current="true"]').focus({ preventScroll: true });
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

const picked = () => view.pick.split(",").filter((key) => targetByKey.has(key));

function searchedTargets() {
  const isTarget = matcher(view.targets);
  return [...data.targets.keys()].filter((i) => isTarget(data.targets[i].title, data.targets[i].server));
}

// A row is one probe at one revision. `matches` says whether a target's cell passes the filters.
function chosen(group) {
  const all = data.probes
    .filter((probe) => probe.group === group)
    .flatMap((probe) => Object.entries(probe.cells).map(([revision, letters]) => ({ probe, revision, letters })));
  const isInView = ({ revision }) => ["all", revision].includes(view.revision);
  const targets = picked().length ? picked().map((key) => targetByKey.get(key)) : searchedTargets();
  const inView = all.filter(isInView);
  const columns = targets.filter((index) => inView.some(({ letters }) => letters[index] !== NO_RECORD));
  const isFound = matcher(view.q);
  const passing = all
    .filter(({ probe }) => [probe.level, ""].includes(view.level))
    .map((row) => {
      const { id, claim, section, texts } = row.probe;
      const byName = isFound(id, claim, section);
      const matches = (index) =>
        OUTCOMES.has(row.letters[index]) &&
        isWanted(OUTCOMES.get(row.letters[index])) &&
        (byName || (!data.summary && isFound(id, claim, section, data.texts[texts[row.revision][index]])));
      return { ...row, matches, at: () => row.revision };
    })
    .filter(({ matches }) => targets.some(matches))
    .map((row) => ({ ...row, outcomes: tally(row.letters, targets) }))
    .filter(({ outcomes }) => !view.disagree || new Set(outcomes.flatMap((o) => o.side ?? [])).size > 1);
  const asCounts = data.summary && columns.length > PAGE_OF_TARGETS;
  const folds = view.revision === "all" && !asCounts && !view.disagree;
  const rows = folds ? folded(passing, columns) : passing.filter(isInView);
  return { rows, columns, asCounts, folds, elsewhere: passing.filter((row) => !isInView(row)) };
}

function gravity({ group }, { status, violation, side }) {
  if (violation) return violation === "MUST" ? 5 : 4;
  if (side) return side !== "passed" && ["host", "interop"].includes(group) ? 3 : 2;
  return status === "NOT_TESTED" ? 0 : 1;
}

// One row for all of a probe's revisions. Each cell is still one record, and knows its revision.
function folded(rows, columns) {
  return [...Map.groupBy(rows, (row) => row.probe)].flatMap(([probe, own]) => {
    if (probe.opens) return own;
    const shown = [];
    for (const index of columns) {
      const weight = (row) => 10 * row.matches(index) + gravity(probe, OUTCOMES.get(row.letters[index]));
      shown[index] = own
        .filter(({ letters }) => letters[index] !== NO_RECORD)
        .sort((a, b) => weight(b) - weight(a) || b.revision.localeCompare(a.revision))[0];
    }
    const letters = shown.map((row, index) => row?.letters[index]);
    const [at, matches] = [(index) => shown[index].revision, (index) => shown[index].matches(index)];
    return { probe, letters, at, matches, outcomes: tally(letters, columns) };
  });
}

// The grid. Its columns are targets or, in a summary of many, numbers of targets.

function cell(name, outcome, matches, label, ...content) {
  const href = `${drawn}&cell=${encodeURIComponent(name)}`;
  const link = element("a", { href, title: label, "aria-label": label, tabindex: -1 }, ...content);
  link.dataset.cell = name;
  return element("td", { class: outcome.style + (matches ? "" : " dimmed") }, link);
}

function targetColumn(index) {
  const { key, name, access, title, server } = data.targets[index];
  return {
    heading: [element("span", {}, name), element("small", {}, access)],
    title: [title, server].filter(Boolean).join("\n"),
    cell(row) {
      const outcome = OUTCOMES.get(row.letters[index]);
      if (!outcome) return element("td", { title: "No record" });
      const revision = row.at(index);
      const date = !row.revision && outcome.status !== "NOT_TESTED" && element("small", {}, revision);
      const label = `${title} at ${revision}: ${outcome.words}`;
      return cell(`${row.probe.id} ${revision} ${key}`, outcome, row.matches(index), label, outcome.symbol, date);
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
      const label = `${counted(count, "target")}: ${words}`;
      return cell(`${row.probe.id} ${row.revision} ${letter}`, outcome, isWanted(outcome), label, number(count));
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
    element("small", {}, view.revision === "all" && row.revision ? `${level} · ${row.revision}` : level),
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

// The tabs are changed in place, so that the one that was pressed keeps the focus.
function drawGroups(found) {
  data.groups.forEach(([id], place) => {
    const link = byId("groups").children[place];
    link.href = fragment({ group: id, page: "1", cell: "" });
    link.setAttribute("aria-current", id === view.group);
    link.lastChild.textContent = number(found.get(id).rows.length);
  });
}

function drawPicker() {
  const keys = picked();
  byId("compare").textContent = keys.length ? `${counted(keys.length, "target")} picked` : "Pick targets";
  if (byId("picker").hidden) return;
  const found = searchedTargets();
  const listed = new Set([...found.slice(0, MOST_LISTED), ...keys.map((key) => targetByKey.get(key))]);
  const boxes = [...listed].map((index) => {
    const { key, title } = data.targets[index];
    const box = element("input", { type: "checkbox", value: key });
    box.checked = keys.includes(key);
    return element("label", {}, box, ` ${title}`);
  });
  const focused = byId("picker").querySelector(":focus")?.value;
  byId("picker").replaceChildren(...boxes, ...(found.length > MOST_LISTED ? [tooMany()] : []));
  if (focused) (byId("picker").querySelector(`[value="${focused}"]`) ?? byId("compare")).focus();
}

function tooMany() {
  return element("p", { class: "note" }, `The first ${MOST_LISTED} are listed. Search the targets to narrow them.`);
}

function drawElsewhere(rows) {
  const revisions = [...new Set(rows.map(({ revision }) => revision))].sort().join(", ");
  byId("elsewhere").hidden = !rows.length || !(view.q || view.status || view.level || view.disagree);
  byId("elsewhere").firstChild.textContent = `${counted(rows.length, "row")} at other revisions: ${revisions}.`;
}

function hostFacts({ about, tools, calls }) {
  const line = (tag, texts) => element("tr", {}, ...texts.map((text) => element(tag, {}, text)));
  const table = (header, rows) =>
    rows.length > 0 && element("table", { class: "plain host" }, line("th", header), ...rows.map((row) => line("td", row)));
  return [
    fields(Object.entries(about)),
    table(["Tool", "What the host changed"], tools),
    table(["Call", "What came of it"], calls),
  ];
}

function drawHosts(rows, columns) {
  const sections = columns.flatMap((index) =>
    rows.flatMap(({ probe, letters, at, matches }) => {
      const { key, title } = data.targets[index];
      const facts = OUTCOMES.has(letters[index]) && matches(index) && data.hosts[`${probe.id} ${at(index)} ${key}`];
      if (!facts) return [];
      const heading = element("h3", {}, mark(OUTCOMES.get(letters[index])), `${probe.id} · ${title} · ${at(index)}`);
      return element("section", {}, heading, ...hostFacts(facts));
    }),
  );
  byId("hosts").replaceChildren(...sections);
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
  const { rows, columns, asCounts, folds, elsewhere } = found.get(view.group);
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
  drawPicker();
  drawElsewhere(elsewhere);
  drawHosts(view.group === "host" ? rows : [], onPage);
  byId("folding").hidden = !folds || !rows.length;
  byId("grid").classList.toggle("many", !asCounts && onPage.length > 6);
  drawGrid(rows, asCounts ? counts.map(countColumn) : onPage.map(targetColumn), pages > 1);

  let targets = counted(columns.length, "target");
  if (pages > 1) targets = `targets ${start + 1} to ${start + onPage.length} of ${columns.length}`;
  if (asCounts) targets += `, counted. Search for ${PAGE_OF_TARGETS} or fewer to see each`;
  const hint = view.revision === "all" ? "" : ` at ${view.revision}`;
  const tabs = data.groups.filter(([id]) => found.get(id).rows.length).map(([, title]) => title);
  byId("shown").textContent = rows.length
    ? `${counted(rows.length, "row")} · ${targets}`
    : `No result${hint} in this tab matches these filters.${tabs.length ? ` See ${tabs.join(" and ")}.` : ""}`;
  byId("pager").hidden = pages === 1 || !rows.length;
  const [previous, next] = byId("pager").children;
  const pressed = document.activeElement;
  previous.disabled = page === 1;
  next.disabled = page === pages;
  if (pressed.disabled) (pressed === next ? previous : next).focus();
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
  const present = pairs.filter(([, value]) => value);
  return element("dl", {}, ...present.flatMap(([k, v]) => [element("dt", {}, k), element("dd", {}, v)]));
}

const copyLink = () => copyButton("Copy link", new URL(fragment({}), location.href).href);

function revisionLinks({ probe, revision, index }) {
  const links = Object.keys(probe.cells).sort().flatMap((other) => {
    const outcome = OUTCOMES.get(probe.cells[other][index]);
    if (!outcome) return [];
    const cell = `${probe.id} ${other} ${data.targets[index].key}`;
    const href = fragment({ cell, revision: view.revision === "all" ? "all" : other });
    const attributes = { href, "aria-current": other === revision, "aria-label": `${other}: ${outcome.words}` };
    return element("a", attributes, mark(outcome), other);
  });
  return links.length > 1 && element("nav", { id: "at", "aria-label": "At each revision" }, ...links);
}

async function recordPanel(opened) {
  const { probe, revision, index } = opened;
  const { key, title, server, typed, observed } = data.targets[index];
  const about = { Target: title, "Calls itself": server };
  if (data.summary) {
    return [
      revisionLinks(opened),
      fields(Object.entries({ ...about, "Target observed": observed })),
      element("p", { class: "note" }, "A summary holds no records. This prints them:"),
      element("pre", {}, `mcpprobe history ${typed} ${probe.id} --revision ${revision}`),
      copyLink(),
    ];
  }
  const details = await detailsOf(index);
  const record = details.cells[`${probe.id} ${revision}`];
  const isLink = record.spec?.startsWith("https://");
  const citation = element("blockquote", { id: "citation" }, record.citation);
  const periods = record.history.map(([status, violation, span, runs]) =>
    element("li", {}, `${outcome(status, violation).words} · ${span} · ${counted(runs, "run")}`),
  );
  const note = (count, text) => count > 0 && element("p", { class: "note" }, text);
  const host = data.hosts[`${probe.id} ${revision} ${key}`];
  const finding = record.finding.map(([label, text]) => [label[0].toUpperCase() + label.slice(1), text]);
  return [
    revisionLinks(opened),
    fields(Object.entries({
      ...about,
      Date: record.date,
      Expected: record.expected,
      Observed: record.observed,
      Reason: record.reason,
      In: record.subjects,
      Facts: record.facts,
      Specification: isLink ? element("a", { href: record.spec, rel: "noreferrer" }, record.spec) : record.spec,
      Record: element("code", {}, record.id),
    })),
    copyLink(),
    ...(finding.length ? [element("h3", {}, "Finding"), fields(finding)] : []),
    ...(host ? [element("h3", {}, "In the host"), ...hostFacts(host)] : []),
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
  return [
    element("h3", {}, counted(found.length, "target")),
    found.length > MOST_LISTED && tooMany(),
    element("ul", {}, ...items),
  ];
}

// Where the panel covers the page, nothing behind it can be reached.
function showPanel(isShown) {
  const isModal = isShown && COVERING.matches;
  byId("panel").hidden = !isShown;
  byId("panel").setAttribute("aria-modal", isModal);
  for (const part of document.querySelectorAll("header, main")) part.inert = isModal;
}

function keepFocus(event) {
  if (event.key !== "Tab" || !COVERING.matches) return;
  const stops = [...byId("panel").querySelectorAll("a, button")];
  const ends = event.shiftKey ? [byId("panel"), stops[0]] : [stops.at(-1)];
  if (!ends.includes(event.target)) return;
  event.preventDefault();
  stops.at(event.shiftKey ? -1 : 0).focus();
}

async function drawPanel(opened) {
  const name = view.cell;
  const links = [...byId("grid").querySelectorAll("a")];
  const before = byId("grid").querySelector(".open");
  before?.classList.remove("open");
  if (!name) {
    const hadFocus = byId("panel").contains(document.activeElement);
    showPanel(false);
    if (hadFocus) (opener?.isConnected ? opener : (before ?? links[0]))?.focus();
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
  const atAnyRevision = (cell) => cell.replace(/ \S+ (\S+)$/, " $1");
  const link =
    links.find((link) => link.dataset.cell === name) ??
    links.find((link) => opened && atAnyRevision(link.dataset.cell) === atAnyRevision(name));
  link?.classList.add("open");
  byId("panel-body").replaceChildren(...parts.filter(Boolean));
  showPanel(true);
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
  byId("groups").append(...data.groups.map(([, title]) => element("a", {}, `${title} `, element("small", {}))));
  drawLegend();
  for (const control of controls) {
    control.oninput = () => {
      const value = control.type === "checkbox" ? (control.checked ? "1" : "") : control.value;
      go({ [control.name]: value, cell: "", ...(control.name === "targets" && { page: "1" }) });
    };
  }
  byId("compare").hidden = data.targets.length < 2;
  byId("compare").onclick = () => {
    byId("picker").hidden = !byId("picker").hidden;
    byId("compare").setAttribute("aria-expanded", !byId("picker").hidden);
    drawPicker();
  };
  byId("picker").oninput = ({ target: { value, checked } }) => {
    const others = picked().filter((key) => key !== value);
    go({ pick: (checked ? [...others, value] : others).join(","), page: "1", cell: "" });
  };
  byId("elsewhere").lastChild.onclick = () => {
    go({ revision: "all", cell: "" });
    revision.focus();
  };
  byId("reset").onclick = () => go({ ...DEFAULTS, group: view.group });
  byId("previous").onclick = () => go({ page: String(Number(view.page) - 1), cell: "" });
  byId("next").onclick = () => go({ page: String(Number(view.page) + 1), cell: "" });
  byId("close").onclick = closeCell;
  byId("panel").onkeydown = keepFocus;
  COVERING.onchange = () => showPanel(!byId("panel").hidden);
  addEventListener("click", follow);
  byId("grid").onkeydown = moveFocus;
  addEventListener("keydown", (event) => event.key === "Escape" && view.cell && closeCell());
  addEventListener("hashchange", show);
  byId("theme").oninput = (event) => setTheme(event.target.value);
  try {
    setTheme(localStorage.getItem("mcpprobe-theme") ?? "");
    byId("theme").onchange = (event) => localStorage.setItem("mcpprobe-theme", event.target.value);
  } catch {
    // Where storage is forbidden, the choice lasts until the page is closed.
  }
  document.documentElement.classList.add("running");
  history.scrollRestoration = "manual"; // the focus decides what is in view
  show();
  if (location.hash) byId("matrix").scrollIntoView();
}

start();
