"""What `fairpair plan` is told, and what it finds."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel


@dataclass(frozen=True, slots=True)
class Guesses:
    """What the user expects. Each one that is given replaces what the last run showed."""

    tokens: float | None = None  # of one episode, as are the next two
    cost: float | None = None
    seconds: float | None = None
    disagreement: float | None = None
    difference: float = 0.1


class EpisodeForecast(BaseModel):
    """What one episode of a mode spends, on average."""

    tokens: float | None = None
    cost: float | None = None
    seconds: float | None = None
    user_tokens: float | None = 0  # of the simulated user, beside the agent's
    user_cost: float | None = 0
    grader_tokens: float | None = 0  # likewise
    grader_cost: float | None = 0


class Forecast(BaseModel):
    """The result of `plan`. None means unknown, or beyond any cohort."""

    name: str
    source: Literal["last run", "rehearsal", "guesses"]
    run: str | None = None
    scripted: bool
    cases: int
    units: int
    pairs: int  # of each comparison
    episodes: int
    tokens: int | None
    cost: float | None
    hours: float | None
    user_tokens: int | None = 0  # the simulated user's part of `tokens`
    grader_tokens: int | None = 0  # and the grader's
    per_episode: dict[str, EpisodeForecast]
    looks: list[int]  # the units at which it may stop; the last is all
    smallest_difference: float | None = None  # that four runs in five would show
    difference: float
    pairs_for_difference: int | None = None
    margin: float
    pairs_for_margin: int | None = None  # to show that an equal mode is within it
    sentences: list[str] = []
