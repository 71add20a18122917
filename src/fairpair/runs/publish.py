"""Writes a run's results to its folder, and sends its traces."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fairpair.analysis.score import with_controls
from fairpair.analysis.scores import EpisodeScore
from fairpair.report import html, junit, markdown
from fairpair.report.explanations import Explained
from fairpair.results.aggregate import Results, aggregate
from fairpair.results.aggregate.turns import turn_table
from fairpair.results.batched_table import BATCH_ROWS
from fairpair.results.gate import check_suites
from fairpair.results.parquet import to_parquet
from fairpair.results.summary import Summary
from fairpair.results.tables import batches_to_csv
from fairpair.runs.early_stop import DECISION_STOP, gate_run
from fairpair.runs.extension import extension_of
from fairpair.runs.preflight import user_classes
from fairpair.runs.repricing import repriced, with_prices_of
from fairpair.runs.tally import Tally
from fairpair.spec.load import load_cohort
from fairpair.spec.manifest import Manifest
from fairpair.store import open_folder
from fairpair.store.explanations import stored_explanations
from fairpair.store.lock import locked
from fairpair.store.run_folder import (
    EPISODES,
    EPISODES_PARQUET,
    PAIRS,
    PAIRS_PARQUET,
    REPORT,
    SUMMARY,
    TURNS,
    RunFolder,
    episode_folder,
    timestamp,
)
from fairpair.system import jsontext
from fairpair.system.spill import in_batches

log = logging.getLogger(__name__)


def publish(run: RunFolder, results: Results) -> None:
    """Write a run's tables and reports, and its summary last."""
    summary, scores, write = results.summary, results.scores, run.folder.write
    gate = {f"gate/{name}.json": result for name, result in results.validations.items()}
    for stale in set(run.folder.files("gate")) - gate.keys():
        run.folder.delete(stale)
    # Each file is written before the next is made, so that only one is in memory.
    for name, result in gate.items():
        write(name, jsontext.encode(result))
    write(EPISODES, batches_to_csv(results.episode_batches))
    write(PAIRS, batches_to_csv(results.pair_batches))
    write(EPISODES_PARQUET, to_parquet(results.episode_batches, results.manifest, summary))
    write(PAIRS_PARQUET, to_parquet(results.pair_batches, results.manifest, summary))
    if any(score.tax.by_turn for score in scores):
        batches = in_batches(sorted(scores, key=lambda score: score.key), BATCH_ROWS)
        write(TURNS, batches_to_csv(map(turn_table, batches)))
    write("junit.xml", junit.junit(summary, scores))
    for name, data in reports(run, summary, scores).items():
        write(name, data)
    run.save(SUMMARY, summary)


def reports(run: RunFolder, summary: Summary, scores: Sequence[EpisodeScore]) -> dict[str, bytes]:
    """Return the page and the Markdown report by name, with the run's explanations in them."""
    explained = Explained(stored_explanations(run, scores), run.events)
    page = html.render(summary, scores, lambda score: run.events(score.log), explained)
    texts = {REPORT: page, "report.md": markdown.pull_request(summary, explained)}
    return {name: text.encode(errors="replace") for name, text in texts.items()}


def published_scores(run: RunFolder) -> list[EpisodeScore]:
    """Return the scores that count, with the classes and prices that the run was published with."""
    manifest, tally = run.manifest(), Tally()
    if run.folder.child("earlier").children():
        manifest = _with_current_scoring(manifest)
    tally.read(run, user_classes(manifest.cohort), cohort=manifest.cohort)
    return with_controls(tally.scores())


def rescore(run: RunFolder) -> None:
    """Score the stored events again. The earlier result moves to `earlier/TIME/`."""
    before, manifest = run.finished_summary(), _with_current_scoring(run.manifest())
    check_suites(manifest.cohort)
    classes = user_classes(manifest.cohort)
    with locked(run.folder):
        tally = Tally()
        tally.read(run, classes, cohort=manifest.cohort)
        stopped = DECISION_STOP if before.stopped_early else before.stopped
        extension = extension_of(run)
        gated = gate_run(manifest, tally.scores(), run.probe(), stopped, extension)
        results = aggregate(gated, run.url, extension.growths if extension else 0)
        kept = f"earlier/{timestamp()}"
        while run.folder.read(f"{kept}/{SUMMARY}"):
            kept += "+"
        names = [EPISODES, PAIRS, TURNS, REPORT, "report.md", "junit.xml"]
        for name in (*names, *run.folder.files("gate"), SUMMARY):
            if (data := run.folder.read(name)) is not None:
                run.folder.write(f"{kept}/{name}", data)
        log.info("The earlier result is in %s/%s", run.url, kept)
        run.folder.delete(SUMMARY)
        publish(run, results)


def _with_current_scoring(manifest: Manifest) -> Manifest:
    """Classes, suites, waivers, limits and prices as the cohort file has them now, if it exists."""
    if not Path(manifest.cohort_path).is_file():
        return manifest
    now = load_cohort(manifest.cohort_path, manifest.overrides)
    if now.name != manifest.cohort.name:
        return manifest
    cohort = with_prices_of(manifest.cohort, now)
    scoring = now.scoring.model_copy(update={"grader": cohort.scoring.grader})
    decision = now.decision.model_copy(update={"stop_early": cohort.decision.stop_early})
    cohort = cohort.model_copy(update={"gate": now.gate, "scoring": scoring, "decision": decision})
    return manifest.model_copy(update={"cohort": cohort}).following(manifest)


def export(
    run: RunFolder, manifest: Manifest, summary: Summary, scores: Sequence[EpisodeScore]
) -> bool:
    """Send the traces where `[export]` says. False if some did not arrive."""
    if not (manifest.cohort.export.langfuse or manifest.cohort.export.otlp):
        return True
    from fairpair.traces.export import export_run

    problems = export_run(manifest, summary, scores, lambda score: run.events(score.log))
    for problem in problems:
        log.warning("%s", problem)
    if problems:
        log.warning("To send the traces again: fairpair export %s", run.url)
    return not problems


def write_atif(
    run: RunFolder, summary: Summary, scores: Sequence[EpisodeScore], location: str
) -> str:
    """Write each episode as an ATIF trajectory, and return the folder's address."""
    from fairpair.traces.export import atif
    from fairpair.traces.export.episode import EpisodeTrace

    manifest, folder = run.manifest(), open_folder(location)
    settings = atif.settings_of(manifest, summary, [score.unit for score in scores])
    for score in scores:
        events = repriced(run.events(score.log), manifest.cohort)
        trace = EpisodeTrace(manifest, summary, score, events)
        name = episode_folder(*score.key).removeprefix("episodes/")
        folder.write(f"{name}.json", jsontext.encode(atif.trajectory_of(trace, settings)))
    return folder.url
