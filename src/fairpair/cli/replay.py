"""`fairpair replay`: stored episodes, played again with the model on tape."""

import codecs
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fairpair.system.errors import BadInput, Regressed

if TYPE_CHECKING:
    from fairpair.episode.replay import Replay


def replay(
    run: str,
    /,
    *,
    case: str | None = None,
    mode: str | None = None,
    trial: int | None = None,
    from_: int | None = None,
    all_: bool = False,
    cohort: Path | None = None,
    json: bool = False,
) -> int:
    """Run today's agent on a stored run's model replies, for free. Exit 4 if anything changed.

    Args:
        run: The run's folder, or its S3 URL. It is only read.
        case: The episode's case.
        mode: The episode's mode.
        trial: The episode's trial. It is 1 unless you give it, or give --all.
        from_: The event from which the model is live, which costs tokens and needs its key.
        all_: Replay every episode, or those that --case, --mode and --trial choose.
        cohort: The cohort's TOML file, if it is not where the run found it.
        json: Print the result as JSON and nothing else.
    """
    if all_ and from_ is not None:
        raise BadInput("--from names an event of one episode, so it cannot go with --all.")
    if not all_ and (case is None or mode is None):
        raise BadInput("Name an episode with --case and --mode, or give --all.")

    from json import dumps

    from fairpair.cli import replay_output as output
    from fairpair.cli.console import notes, progress_bar
    from fairpair.cli.stored_run import stored_run
    from fairpair.runs.replaying import replay_episode, replay_run, stored_episodes, todays_cohort

    with notes() as console:
        folder = stored_run(run)
        stored = stored_episodes(folder, case, mode, 1 if trial is None and not all_ else trial)
        today = todays_cohort(folder, cohort)
        if from_ is not None:
            from fairpair.tasks.blocks import fill_model_keys

            fill_model_keys(today)
        found: Replay | None = None
        if all_:
            with progress_bar(console, "replay", len(stored)) as progress:
                episodes = replay_run(folder, today, stored, progress)
        else:
            found = replay_episode(folder, today, stored[0], from_, _echo())
    if found:
        print(dumps(output.episode_json(found)) if json else output.episode_text(found))
        return Regressed.exit_code if found.differences and not found.went_live else 0
    print(dumps(output.run_json(episodes)) if json else output.run_text(episodes))
    return Regressed.exit_code if any(each.changed for each in episodes) else 0


def _echo() -> Callable[[bytes], None]:
    """Return a function that shows a program's output on standard error, with keys masked."""
    from fairpair.report.escape import printable
    from fairpair.system import masking

    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def show(chunk: bytes) -> None:
        text = masking.current().mask_log(decoder.decode(chunk))
        print(printable(text), end="", file=sys.stderr, flush=True)

    return show
