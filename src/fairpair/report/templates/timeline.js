// One pair, side by side. lanes.py writes its timelines.

const SIGNS = { model: "▮", domain: "◆", down: "▼", up: "▲", harness: "○" };
const HARNESS = { label: "", role: "harness" };
const TALLEST_BAR = 30;

const signOf = (step) => (step.fault ? "✕" : SIGNS[step.kind]);
const timelineOf = (side) => JSON.parse(byId(`timeline-${side.timeline}`)?.textContent ?? "null");

// Returns, for each side's mode, a function that shows an event.
function showPair(pair) {
  const timelines = pair.sides.map(timelineOf);
  const known = timelines.filter(Boolean);
  // One scale for both sides, or the eye would compare unlike bars.
  const scale = {
    steps: Math.max(20, ...known.map((timeline) => timeline.steps.length)),
    prompt: Math.max(1, ...known.flatMap((timeline) => timeline.steps.map((step) => step.prompt ?? 0))),
  };
  const sides = pair.sides.map((side, index) => sideView(pair, side, timelines[index], scale));
  const place = matching.indexOf(pair);
  const [before, after] = place < 0 ? [] : [matching[place - 1], matching[place + 1]];
  const about = [`trial ${pair.trial}`, pair.level && `level ${pair.level}`].filter(Boolean).join(" · ");
  const bars = pair.outcome ? "model call, as tall as its prompt" : "model call";
  const key = [`▮ ${bars}`, "◆ domain call", "▼ handoff down", "▲ result up", "✕ error", "▢ evidence"];
  const view = element(
    "div",
    "",
    element(
      "p",
      "turn",
      link(listFragment, "← All pairs"),
      before && link(pairLink(before), "Previous pair"),
      after && link(pairLink(after), "Next pair"),
    ),
    Object.assign(element("h1", "", pair.case, element("span", "soft", about)), { tabIndex: -1 }),
    known[0] && element("p", "lede", known[0].instruction),
    pair.checks.length > 0 && element("p", "bad", `This pair fails ${pair.checks.join(", ")}.`),
    known[0] && element("p", "note key", key.map((text) => element("span", "", text))),
    element("div", "sides", sides.map((side) => side.node)),
  );
  byId("pair").replaceChildren(view);
  return new Map(pair.sides.map((side, index) => [side.mode, sides[index].showEvent]));
}

function sideView(pair, side, timeline, scale) {
  const title = element("h2", "", element("span", "", side.mode), statusOf(side));
  const where = side.log && element("code", "", `${listing.run}/${side.log}`);
  if (!timeline) {
    const facts = side.tokens && factsView([["tokens", side.tokens]]);
    const finding = side.reason !== null && findingView({ title: side.classes.join(", "), text: side.reason });
    const stored = where && element("p", "note", "This timeline is not in the page. Its events are in ", where);
    const head = element("div", "", title, facts, element("div", "", finding), stored);
    return { node: element("article", "card side", head), showEvent() {} };
  }
  const major = timeline.findings.filter((finding) => !finding.minor);
  const evidence = new Set(major.flatMap((finding) => finding.events));
  const shows = (step) => step.events.some((event) => evidence.has(event));
  const rows = timeline.steps.map((step) => stepView(step, timeline.lanes[step.lane] ?? HARNESS, shows(step)));
  const showEvent = (event) => reveal(rows.filter((_, index) => timeline.steps[index].events.includes(event)));
  const eventLink = (event) => {
    const anchor = link(pairLink(pair, { side: side.mode, event }), `event ${event}`);
    anchor.addEventListener("click", () => showEvent(event)); // The fragment may be this one already.
    return anchor;
  };
  const leftOut = timeline.leftOut ? `${grouped(timeline.leftOut)} steps from the middle are left out. ` : "";
  const node = element(
    "article",
    "card side",
    element("div", "", title, factsView(timeline.facts)),
    lanesView(timeline, scale, shows, (index) => reveal([rows[index]])),
    findingsView(timeline.findings, eventLink),
    element("div", "steps", rows, element("p", "note", leftOut, where && ["Whole log: ", where])),
  );
  return { node, showEvent };
}

function factsView(facts) {
  return element("p", "facts", facts.map(([name, value]) => element("span", "", `${name} `, element("b", "", value))));
}

function findingsView(findings, eventLink) {
  const views = (minor) => findings.filter((each) => each.minor === minor).map((each) => findingView(each, eventLink));
  const minor = views(true);
  const title = `${minor.length} minor finding${minor.length === 1 ? "" : "s"}`;
  const folded = minor.length > 0 && element("details", "minor", element("summary", "", title), minor);
  return element("div", "", views(false), folded);
}

function findingView({ title, text, fix, events = [] }, eventLink) {
  return element(
    "div",
    "finding",
    element("p", "", element("b", "", title), events.flatMap((event) => [eventLink(event), " "])),
    element("p", "", text),
    fix && element("p", "soft", `Fix: ${fix}`),
  );
}

function lanesView(timeline, scale, shows, showStep) {
  const tracks = timeline.lanes.map(() => element("div", "track"));
  timeline.steps.forEach((step, index) => {
    if (step.lane === undefined) return;
    const bar = step.kind === "model" && !step.fault && element("i");
    if (bar) bar.style.height = `${step.prompt ? Math.max(2, (TALLEST_BAR * step.prompt) / scale.prompt) : 10}px`;
    const mark = element("button", "mark", bar || signOf(step));
    mark.classList.toggle("fault", Boolean(step.fault));
    mark.classList.toggle("shows", shows(step));
    mark.title = mark.ariaLabel = [step.title, step.figure].filter(Boolean).join(": ");
    mark.tabIndex = -1; // The list below holds the same steps for the keyboard.
    mark.style.left = `${(100 * index) / scale.steps}%`;
    mark.style.width = `${100 / scale.steps}%`;
    mark.addEventListener("click", () => showStep(index));
    tracks[step.lane].append(mark);
  });
  const lanes = timeline.lanes.map((lane, index) =>
    element("div", `lane ${lane.role}`, element("span", "", lane.label, element("small", "", lane.note)), tracks[index]),
  );
  return element("div", "lanes", lanes);
}

function stepView(step, lane, shows) {
  const summary = element(
    "summary",
    "",
    element("span", "number", step.events.slice(0, 2).join(", ")),
    element("span", "who", lane.label),
    element("span", "sign", signOf(step)),
    element("span", "title", step.title),
    element("span", "gist", step.gist),
    element("span", "figure", step.figure),
  );
  const parts = step.body.flatMap(([label, text]) => [element("dt", "", label), element("dd", "", element("pre", "", text))]);
  const row = element("details", `step ${step.kind} ${lane.role}`, summary, element("dl", "", parts));
  row.classList.toggle("fault", Boolean(step.fault));
  row.classList.toggle("shows", shows);
  return row;
}

function reveal(rows) {
  for (const row of document.querySelectorAll(".step.target")) row.classList.remove("target");
  for (const row of rows) {
    row.open = true;
    row.classList.add("target");
  }
  rows[0]?.scrollIntoView({ block: "center" });
}

