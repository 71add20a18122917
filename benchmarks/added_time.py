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
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from benchmarks import rig
from benchmarks.load import WARM_UP
from fairpair.agents.base import Agent, Endpoints
from fairpair.episode.stack import Stack
from fairpair.spec.load import load_cohort
from fairpair.system.threads import in_thread

# A prompt's bytes, and whether it begins as the one before it did.
CALLS = {
    "model, 4 KB": (4_000, True),
    "model, 400 KB": (400_000, True),
    "model, 400 KB with a new start": (400_000, False),
    "MCP": (0, True),
}
WIDE = 64


def main() -> None:
    rows = []
    with (
        rig.peers() as url,
        tempfile.TemporaryDirectory() as name,
        Stack(load_cohort(rig.peer_cohort(Path(name), url, 1, WIDE))) as stack,
    ):
        for width, calls in ((1, 500), (WIDE, 20)):
            for label, (size, repeats) in CALLS.items():
                plain = f"{url}/v1/chat/completions" if size else f"{url}/mcp"
                direct = _percentiles([plain] * width, size, repeats, calls)
                with _episodes(stack, width) as held:
                    urls = [f"{e.openai_url}/chat/completions" if size else e.mcp_url for e in held]
                    began = time.process_time()
                    through = _percentiles(urls, size, repeats, calls)
                    cpu = 1000 * (time.process_time() - began) / (width * (WARM_UP + calls))
                added = (f"{ours - bare:.2f}" for ours, bare in zip(through, direct, strict=True))
                rows.append((label, width, f"{direct[0]:.2f}", *added, f"{cpu:.2f}"))
    head = ("call", "episodes", "direct p50 ms", "added p50 ms", "added p99 ms", "CPU ms")
    rig.table(head, *rows)


def _percentiles(
    urls: list[str], prompt_bytes: int, repeats: bool, calls: int
) -> tuple[float, float]:
    job = json.dumps(
        {"urls": urls, "prompt_bytes": prompt_bytes, "repeats": repeats, "calls": calls}
    )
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
