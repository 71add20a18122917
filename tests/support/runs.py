"""Whole runs without Prefect or a store: played on a Stage, or given as logs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from fairpair.episode.stage import Stage
from fairpair.report import html
from fairpair.scoring.aggregate import aggregate
from fairpair.scoring.results import EpisodeScore
from fairpair.scoring.score import score_episode, with_controls
from fairpair.scoring.summary import Summary
from fairpair.spec.manifest import Fingerprint, Manifest

RUN_ID = "20260101-030000"


@dataclass
class Run:
    summary: Summary
    scores: list[EpisodeScore]
    logs: dict

    def html(self):
        return html.render(self.summary, self.scores, lambda score: self.logs[score.key])


def play(cohort):
    with Stage(cohort) as stage, ThreadPoolExecutor(4) as pool:
        trials = range(1, cohort.trials + 1)
        plan = [(case, mode, n) for case in stage.cases for mode in cohort.modes for n in trials]
        logs = list(pool.map(lambda episode: stage.play(*episode), plan))
    return run_of(cohort, logs)


def run_of(cohort, logs):
    by_key = {(log[0].case.id, log[0].mode, log[0].trial): log for log in logs}
    scores = with_controls(map(score_episode, logs))
    for score in scores:
        score.log = f"episodes/{score.case}/{score.mode}/{score.trial}/1/events.jsonl"
    manifest = Manifest(
        run_id=RUN_ID,
        created="2026-01-01T03:00:00Z",
        cohort_path="cohort.toml",
        cohort=cohort,
        cases=list({log[0].case.id: log[0].case for log in logs}.values()),
        fingerprint=Fingerprint(),
    )
    results = aggregate(manifest, scores, None, f"runs/{cohort.name}/{RUN_ID}")
    return Run(results.summary, scores, by_key)
