"""Which runs other processes can join, and the stack that such a process starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from fairpair.episode.prepare.keys import models_of
from fairpair.episode.stack import Stack
from fairpair.providers.http import RateLimiter
from fairpair.runs.preflight import check_keys, check_programs
from fairpair.spec.cohort import Cohort
from fairpair.spec.manifest import Fingerprint
from fairpair.spec.mcp_config import all_servers
from fairpair.system.errors import WorldError
from fairpair.worlds import KINDS


def shared_state(stack: Stack) -> str | None:
    """Name what a cohort's episodes share inside one process, which keeps them all in it."""
    cohort, world = stack.cohort, stack.world
    servers = all_servers(cohort.world, cohort.folder).values()
    found = {
        "the world's one state": world.exclusive,
        "the world's pool of servers": cohort.world.kind == "appworld",
        "a World class of your own": cohort.world.kind not in KINDS,
        "failure classes of your own": cohort.scoring.classes,
        "a mode's service": any(mode.service for mode in cohort.modes.values()),
        "the recorder's fixed port": cohort.recorder.port,
        "a token from api_key_command": any(m.api_key_command for _, m in models_of(cohort)),
        "a token from oauth": any(server.oauth for server in servers),
    }
    return next((name for name, present in found.items() if present), None)


@contextmanager
def joined_stack(
    cohort: Cohort, run: str, fingerprint: Fingerprint, limiter: RateLimiter
) -> Iterator[Stack]:
    """Start another stack for a run, with no `[stack]` command. It must have this fingerprint."""
    check_keys(cohort)
    check_programs(cohort)
    with Stack(cohort, limiter, run, fingerprint) as stack:
        if changes := stack.fingerprint.changes(fingerprint):
            raise WorldError(f"its stack differs from the run's in {changes}")
        yield stack
