// The filterable, paged list of pairs. explorer.py writes its rows.

const PAGE_ROWS = 25;
const listing = JSON.parse(byId("listing").textContent);
const shared = (index) => listing.texts[index] ?? null;

const pairs = listing.pairs.map(([id, trial, level, outcome, checks, rows]) => {
  const sides = rows.map(([mode, status, tokens, classes = [], reason, log, timeline]) => ({
    mode: shared(mode),
    status: shared(status),
    classes: classes.map(shared),
    reason: shared(reason),
    log: shared(log),
    tokens,
    timeline,
  }));
  const mode = sides.at(-1).mode;
  return { case: shared(id), level: shared(level), checks: checks.map(shared), mode, trial, outcome, sides };
});

const FACETS = {
  class: (pair) => pair.sides.map((side) => side.classes[0]),
  level: (pair) => [pair.level],
  outcome: (pair) => [pair.outcome],
  mode: (pair) => [pair.mode],
  check: (pair) => pair.checks,
};
const controls = [...document.querySelectorAll("#filters [name]")];
const filters = () => Object.fromEntries(controls.map((control) => [control.name, control.value]));
const pairLink = (pair, more) => fragment("pair", { case: pair.case, mode: pair.mode, trial: pair.trial, ...more });
const modes = [...new Set(pairs.map((pair) => pair.mode))];
const widest = pairs.find((pair) => pair.sides.length === 2) ?? pairs[0];
let matching = pairs;
let listFragment = "#pairs";

function fillFilters() {
  for (const control of controls) {
    control.addEventListener("input", () => {
      history.replaceState(null, "", fragment("pairs", filters()));
      showList(filters());
    });
    if (!(control.name in FACETS)) continue;
    const values = [...new Set(pairs.flatMap(FACETS[control.name]))].filter(Boolean).sort();
    const label = (value) => (control.name === "outcome" ? listing.outcomes[value] : value);
    for (const value of values) control.append(new Option(label(value), value));
    control.parentElement.hidden = values.length < (control.name === "mode" ? 2 : 1);
  }
}

function showList(wanted) {
  for (const control of controls) control.value = wanted[control.name] ?? "";
  const search = (wanted.search ?? "").toLowerCase();
  const facets = Object.keys(FACETS).filter((name) => wanted[name]);
  matching = pairs.filter(
    (pair) =>
      pair.case.toLowerCase().includes(search) &&
      facets.every((name) => FACETS[name](pair).includes(wanted[name])),
  );
  const pages = Math.max(1, Math.ceil(matching.length / PAGE_ROWS));
  const page = Math.min(pages, Math.max(1, parseInt(wanted.page, 10) || 1));
  const start = (page - 1) * PAGE_ROWS;
  const rows = matching.slice(start, start + PAGE_ROWS);
  const turn = (to) => fragment("pairs", { ...wanted, page: to });
  listFragment = turn(page > 1 ? page : null);
  byId("rows").replaceChildren(listHead(), element("tbody", "", rows.map(listRow)));
  const range = `${grouped(start + 1)}–${grouped(start + rows.length)} of ${grouped(matching.length)}`;
  byId("pager").replaceChildren(
    element("span", "soft", rows.length ? range : "No pair matches."),
    page > 1 ? link(turn(page - 1), "← Previous") : "",
    page < pages ? link(turn(page + 1), "Next →") : "",
  );
}

function listHead() {
  const names = widest.sides.map((side) => side.mode);
  if (modes.length > 1) names[names.length - 1] = "mode";
  const sides = names.flatMap((name) => [
    element("th", "", name),
    widest.outcome && element("th", "figure wide", "tokens"),
  ]);
  const lead = [element("th", "", "case"), element("th", "wide", "trial"), element("th", "wide", "level")];
  const checks = !widest.outcome && element("th", "", "failed checks");
  return element("thead", "", element("tr", "", lead, sides, checks));
}

function listRow(pair) {
  const blank = pair.sides.length < widest.sides.length ? [{ classes: [] }] : [];
  const sides = [...blank, ...pair.sides].flatMap((side) => [
    element(
      "td",
      "",
      modes.length > 1 && side.mode === pair.mode && `${side.mode} `,
      statusOf(side),
      side.classes[0] && element("span", "class", side.classes[0]),
    ),
    pair.outcome && element("td", "figure wide", side.tokens),
  ]);
  return element(
    "tr",
    "",
    element("td", "", link(pairLink(pair), pair.case)),
    element("td", "wide", pair.trial),
    element("td", "wide soft", pair.level),
    sides,
    !pair.outcome && element("td", "", pair.checks.join(", ")),
  );
}

