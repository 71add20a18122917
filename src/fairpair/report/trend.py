"""The nightly history as a small page: success and tokens, run after run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import altair as alt
import pandas as pd
from markupsafe import Markup

from fairpair.report import drawing, figures
from fairpair.report.headline import MODEL_JUDGED, SCRIPTED, Headline
from fairpair.report.page import render_page
from fairpair.report.table import Cell, Table
from fairpair.system.jsontext import Json

CHARTED_RUNS = 90
LISTED_RUNS = 1000
_EXPLAINED_RUNS = 10  # of the partial ones; history.csv has the reasons of all
_NO_RUNS = Headline("no runs", "quiet", "No run has been recorded yet.")
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


@dataclass(slots=True)
class _PastRun:
    run_id: str
    created: pd.Timestamp | None
    gate_open: bool
    scripted: bool = False
    model_judged: bool = False
    reference: bool = False
    compared: bool = False  # with the reference
    refused: bool = False  # It could not be compared with the reference.
    regressed: list[str] = field(default_factory=list)  # modes
    partial: str = ""  # the kind of its shortfall
    partial_reason: str = ""
    # Figures by mode. Behind a closed gate there are none.
    success: dict[str, tuple[int, int]] = field(default_factory=dict)
    tokens: dict[str, float] = field(default_factory=dict)  # per episode


def render_trend(
    history: pd.DataFrame, name: str, report_of: Callable[[str], str] = lambda _: ""
) -> str:
    """Return the trend page for a history that has one row per run and mode.

    Its columns are run_id, created, gate_open, scripted, mode, episodes, successes, tokens,
    regressed and reference. An empty `regressed` means that the run was not compared.
    `report_of` gives the link to a run's report, if it has one.
    """
    runs = _past_runs(history)
    modes = list(dict.fromkeys(mode for run in runs for mode in run.success))
    recent = [run for run in runs if run.created is not None][-CHARTED_RUNS:]
    return render_page(
        "trend.html",
        styles=("page.css",),
        name=name,
        runs=len(runs),
        charted=len(recent),
        line=_result(runs[-1])[1] if runs else _NO_RUNS,
        scripted=SCRIPTED if any(run.scripted for run in runs) else "",
        model_judged=MODEL_JUDGED if any(run.model_judged for run in runs) else "",
        success=_chart(recent, modes, "success"),
        tokens=_chart(recent, modes, "tokens"),
        listed=_table(runs, modes, report_of),
        latest=report_of(runs[-1].run_id) if runs else "",
    )


def _past_runs(history: pd.DataFrame) -> list[_PastRun]:
    runs: dict[str, _PastRun] = {}
    for row in history.to_dict("records"):
        run_id, mode = str(row["run_id"]), str(row["mode"])
        if run_id not in runs:
            created = pd.to_datetime(row["created"], utc=True, errors="coerce")
            runs[run_id] = _PastRun(run_id, None if pd.isna(created) else created, True)
        run = runs[run_id]
        run.gate_open &= bool(_flag(row["gate_open"]))
        run.scripted |= bool(_flag(row["scripted"]))
        run.model_judged |= bool(_flag(row.get("model_judged")))
        run.reference |= bool(_flag(row["reference"]))
        run.partial, run.partial_reason = (_text(row.get(k)) for k in ("partial", "partial_reason"))
        episodes, successes, tokens = (_figure(row[k]) for k in ("episodes", "successes", "tokens"))
        if not run.gate_open:
            continue
        run.refused |= _flag(row.get("compared")) is False
        run.compared |= _flag(row["regressed"]) is not None
        if _flag(row["regressed"]):
            run.regressed.append(mode)
        if episodes and successes is not None:
            run.success[mode] = int(successes), int(episodes)
        if episodes and tokens is not None:
            run.tokens[mode] = tokens / episodes
    return sorted(runs.values(), key=lambda run: 0 if run.created is None else run.created.value)


def _flag(value: Any) -> bool | None:
    """Read a cell as true, false or empty. NaN is empty, though it is truthy."""
    return _FLAGS.get(str(value).lower())


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _figure(value: Any) -> float | None:
    number = pd.to_numeric(value, errors="coerce")
    return None if pd.isna(number) else float(number)


def _result(run: _PastRun) -> tuple[str, Headline]:
    """Return a run's result as the list words it, and as a headline for the latest run."""
    if run.partial and not run.regressed and not run.refused:
        sentence = "The latest run is partial, so it does not stand for the whole cohort."
        followed = "no regression, " * (run.compared and run.partial == "pinned")
        result = f"{'reference, ' if run.reference else followed}partial"
        return result, Headline("partial", "warn", sentence, run.partial_reason)
    if not run.gate_open:
        return "gate closed", Headline("gate closed", "bad", "The latest run’s gate was closed.")
    if run.regressed:
        what = f"{figures.listed(run.regressed)} regressed"
        line = Headline("regression", "bad", f"In the latest run, {what}.", run.partial_reason)
        return what + ", reference" * run.reference + ", partial" * bool(run.partial), line
    if run.reference:
        sentence = "The latest run is the reference for later ones."
        return "reference", Headline("reference", "quiet", sentence)
    if run.refused:
        sentence = "The latest run could not be compared."
        return "gate open, not compared", Headline("not compared", "bad", sentence)
    if not run.compared:
        sentence = "The latest run was not compared with the reference."
        return "not compared", Headline("unknown", "warn", sentence)
    sentence = "No regression was found in the latest run."
    return "no regression", Headline("steady", "good", sentence)


def _chart(runs: list[_PastRun], modes: list[str], measure: str) -> Markup | None:
    names = drawing.labels(modes)
    order = list(names.values())
    # An unknown stays in the data as null, which breaks the line.
    rows = [
        {"at": _time(run), "mode": names[mode], "value": _value(run, mode, measure)}
        for run in runs
        if run.partial in ("", "lost", "pinned")  # The others played different cases.
        for mode in modes
    ]
    if all(row["value"] is None for row in rows):
        return None
    days = (_time(runs[-1]) - _time(runs[0])) / 86_400_000
    dates = alt.Axis(format="%d %b" if days > 3 else "%d %b %H:%M", tickCount=4, grid=False)
    x = alt.X("at:T", title=None, scale=alt.Scale(type="utc", padding=12), axis=dates)
    y = alt.Y("value:Q", title=None, axis=drawing.TOKEN_AXIS)
    if measure == "success":
        y = alt.Y("value:Q", title=None, axis=alt.Axis(format="%"), scale=alt.Scale(domain=[0, 1]))
    base = drawing.chart_of(rows).encode(x=x, y=y, color=drawing.colour(order))
    notes: list[Json] = [{"at": _time(r), "sign": sign} for r in runs if (sign := _sign(r))]
    marked = drawing.chart_of(notes).encode(x=x)
    chart = alt.layer(
        base.mark_point(filled=True, size=40, opacity=1).encode(shape=drawing.shape(order)),
        base.mark_line(strokeWidth=1.5).encode(strokeDash=drawing.dash(order, legend=None)),
        marked.mark_rule(color=drawing.SOFT, strokeDash=[2, 3]),
        marked.mark_text(y=-9, fontWeight="bold").encode(text="sign:N"),
    )
    return drawing.svg(chart.resolve_scale(strokeDash="independent"), height=190)


def _time(run: _PastRun) -> int:
    return 0 if run.created is None else run.created.value // 1_000_000


def _value(run: _PastRun, mode: str, measure: str) -> float | None:
    if measure == "tokens":
        return run.tokens.get(mode)
    passed, of = run.success.get(mode, (0, 0))
    return passed / of if of else None


def _sign(run: _PastRun) -> str:
    if run.partial and not run.regressed and not run.reference:
        return "P"
    return "×" if not run.gate_open else "!" if run.regressed else "R" * run.reference


def _table(runs: list[_PastRun], modes: list[str], report_of: Callable[[str], str]) -> Table:
    columns = [f"{mode}, {what}" for mode in modes for what in ("success", "tokens per episode")]
    table = Table("Runs, newest first", ["run", "created (UTC)", "result", *columns], labels=3)
    for run in reversed(runs[-LISTED_RUNS:]):
        cells: list[str | Cell] = []
        withheld = not run.gate_open or run.partial == "stopped"
        for mode in modes:
            if mode in run.success:
                cells += figures.share(*run.success[mode]), figures.number(run.tokens.get(mode))
            else:
                cells += [Cell("withheld" if withheld else "n/a", "quiet")] * 2
        created = figures.UNKNOWN if run.created is None else f"{run.created:%Y-%m-%d %H:%M}"
        words, line = _result(run)
        result = Cell(words, "" if line.tone == "quiet" else line.tone)
        marks = " (scripted)" * run.scripted + " (model-judged)" * run.model_judged
        table.add(Cell(run.run_id + marks, link=report_of(run.run_id)), created, result, *cells)
    partial = [run for run in runs if run.partial][-_EXPLAINED_RUNS:]
    table.notes += [f"{run.run_id} is partial. {run.partial_reason}" for run in reversed(partial)]
    if older := runs[:-LISTED_RUNS]:
        table.notes.append(f"The history table also holds {len(older):,} older runs.")
    return table
