// The URL's fragment says what shows: a section, #pairs?class=…, or #pair?case=…&mode=…&trial=….

let opened = null;

function route() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const wanted = Object.fromEntries(new URLSearchParams(query));
  const pair = view === "pair" && pairs.find((candidate) => isWanted(candidate, wanted));
  byId("report").hidden = Boolean(pair);
  byId("pair").hidden = !pair;
  if (pair) {
    if (opened?.pair !== pair) {
      opened = { pair, sides: showPair(pair) };
      scrollTo(0, 0);
      byId("pair").querySelector("h1").focus({ preventScroll: true });
    }
    if (wanted.event) opened.sides.get(wanted.side ?? pair.mode)?.(Number(wanted.event));
    return;
  }
  opened = null;
  // A link to a pair that this run lacks falls back to a search for its case.
  if (view === "pair") showList({ search: wanted.case });
  if (view === "pairs") showList(wanted);
  byId(view === "pair" ? "pairs" : view)?.scrollIntoView();
}

function isWanted(pair, { case: id, mode = pair.mode, trial = pair.trial }) {
  return pair.case === id && pair.mode === mode && pair.trial === Number(trial);
}

function linkChartPoints() {
  for (const point of document.querySelectorAll(".cases .role-mark.mark-symbol [aria-label]")) {
    const id = (point.dataset.case = point.getAttribute("aria-label"));
    const tooltip = document.createElementNS(point.namespaceURI, "title");
    tooltip.textContent = id;
    point.append(tooltip);
    point.addEventListener("click", () => (location.hash = fragment("pairs", { search: id })));
  }
}

if (pairs.length) {
  fillFilters();
  showList({});
  linkChartPoints();
  addEventListener("hashchange", route);
  route();
}
