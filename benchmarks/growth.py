"""How storage and the time to score grow with an episode's turns."""

import time

from benchmarks import rig
from fairpair.analysis.score import score_episode
from fairpair.episode.stack import Stack
from fairpair.events import dump_log, load_log
from fairpair.providers import Request
from fairpair.scripted.server import Call, ScriptedModel, Turn
from fairpair.spec.cohort import Cohort


def main() -> None:
    rows = [(turns, *_long_episode(turns)) for turns in (125, 250, 500)]
    rig.table(
        ("turns", "stored KB", "bytes a turn", "scoring ms", "ms a turn"),
        *((n, size // 1000, size // n, f"{ms:.0f}", f"{ms / n:.2f}") for n, size, ms in rows),
    )


def _long_episode(turns: int) -> tuple[int, float]:
    """The stored bytes, and the CPU milliseconds that reading and scoring them takes."""

    def policy(request: Request) -> Turn:
        done = len(request.messages) // 2 - 1
        arguments = {"line_id": f"line_{done % 5 + 1}", "month": done % 12 + 1}
        calls = [Call("get_energy_consumption", arguments)] if done < turns else []
        return Turn(text=f"Step {done}: {'thinking ' * 20}", calls=calls)

    with ScriptedModel(policy) as model:
        keys = {
            "name": "turns",
            "world": {"kind": "factory"},
            "model": {"base_url": model.base_url, "name": "m"},
            "modes": {"single": {"shape": "single", "agent": "single"}},
        }
        with Stack(Cohort.model_validate(keys)) as stack:
            stored = dump_log(stack.play(stack.cases[0], "single"))
    times = []
    for _ in range(5):
        began = time.process_time()
        assert score_episode(load_log(stored)).tax.domain_calls == turns
        times.append(time.process_time() - began)
    return len(stored), 1000 * min(times)
