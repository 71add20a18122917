"""What the recorder adds to a call.

Each episode sends its next call as soon as the last returns, to peers that answer at once. With
64 episodes that keeps the recorder busy, so those rows show queueing at its worst.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from benchmarks import rig
from fairpair.agents.base import Agent, Endpoints
from fairpair.episode.stack import Stack
from fairpair.spec.load import load_cohort
from fairpair.system.threads import in_thread

CALLS = {"model, 4 KB": 4_000, "model, 400 KB": 400_000, "MCP": 0}
WIDE = 64


def main() -> None:
    rows = []
    with (
        rig.peers() as url,
        tempfile.TemporaryDirectory() as name,
        Stack(load_cohort(rig.peer_cohort(Path(name), url, 1, WIDE))) as stack,
    ):
        for width, calls in ((1, 500), (WIDE, 20)):
            for label, size in CALLS.items():
                plain = f"{url}/v1/chat/completions" if size else f"{url}/mcp"
                direct = _percentiles([plain] * width, size, calls)
                with _episodes(stack, width) as held:
                    urls = [f"{e.openai_url}/chat/completions" if size else e.mcp_url for e in held]
                    through = _percentiles(urls, size, calls)
                added = (f"{ours - bare:.1f}" for ours, bare in zip(through, direct, strict=True))
                rows.append((label, width, f"{direct[0]:.1f}", *added))
    rig.table(("call", "episodes", "direct p50 ms", "added p50 ms", "added p99 ms"), *rows)


def _percentiles(urls: list[str], prompt_bytes: int, calls: int) -> tuple[float, float]:
    job = json.dumps({"urls": urls, "prompt_bytes": prompt_bytes, "calls": calls})
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.load"], input=job, text=True
    )
    cuts = statistics.quantiles(json.loads(output), n=100)
    return 1000 * cuts[49], 1000 * cuts[98]


@contextmanager
def _episodes(stack: Stack, width: int) -> Iterator[list[Endpoints]]:
    opened: SimpleQueue[Endpoints] = SimpleQueue()
    over = threading.Event()

    class Holding(Agent):
        async def run(self, endpoints: Endpoints) -> str:
            opened.put(endpoints)
            await asyncio.wrap_future(in_thread(over.wait))
            return ""

    episode = replace(stack.episode(stack.cases[0], "single"), agent=Holding())
    with ThreadPoolExecutor(width) as pool:
        for _ in range(width):
            pool.submit(stack.runner.run, episode)
        try:
            yield [opened.get(timeout=120) for _ in range(width)]
        finally:
            over.set()
