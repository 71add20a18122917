"""`report.html`."""

from collections.abc import Callable, Sequence

from fairpair.events import Event
from fairpair.report import gate_tables, headline, result_tables
from fairpair.report.page import render_page
from fairpair.scoring.results import EpisodeScore
from fairpair.scoring.summary import Summary


def render(
    summary: Summary,
    scores: Sequence[EpisodeScore],
    events_of: Callable[[EpisodeScore], list[Event]],
) -> str:
    return render_page(
        "report.html",
        (),
        summary=summary,
        headline=headline,
        gate=gate_tables,
        results=result_tables,
    )
