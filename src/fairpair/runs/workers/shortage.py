"""Whether the run's process is so short of CPU that more processes would pay."""

from dataclasses import dataclass

# Shares of one core. Python runs one thread at a time, and calls queue well before that is full.
_BUSY = 0.7
# Below this, most of the work is the run's own bookkeeping, which no worker can take over.
_BUSY_WITH_EPISODES = 0.3
# A worker's start takes about 1.5 CPU-seconds.
_WORTH_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class CpuSample:
    """Running totals of the run's process."""

    seconds: float
    cpu: float
    episode_cpu: float  # the part that playing and scoring took
    episodes: int  # begun in this process


def is_short(before: CpuSample, now: CpuSample, left: int, processes: int) -> bool:
    """Whether it was busy between two samples, and the episodes `left` will keep it so."""
    seconds = now.seconds - before.seconds
    return (
        now.cpu - before.cpu >= _BUSY * seconds
        and now.episode_cpu - before.episode_cpu >= _BUSY_WITH_EPISODES * seconds
        and now.episode_cpu / max(now.episodes, 1) * left / processes >= _WORTH_SECONDS
    )
