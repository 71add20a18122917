"""`fairpair cases`: draft cases from the traces that a team already has."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fairpair.system.errors import BadInput


def cases(
    *files: str,
    out: Annotated[Path, Parameter(allow_leading_hyphen=True)] = Path("drafts.jsonl"),
    pair_by: str | None = None,
    success_by: str | None = None,
    own_tools: list[str] | None = None,
    secret_keys: list[str] | None = None,
) -> int:
    """Draft cases from traces: each distinct instruction, with the calls that its runs made.

    Args:
        files: Logs or trace exports, as files, folders, patterns or S3 URLs; or a query such as
            `langfuse:session=ID`.
        out: The case file to write, or `-` for standard output. No file is ever overwritten.
        pair_by: The attribute that names a trace's case, or `instruction`.
        success_by: The score or attribute that holds the judge's verdict.
        own_tools: A tool that is the agent's own, not the world's. `*` matches any text.
            Repeatable.
        secret_keys: One more argument or result key whose values are masked. Repeatable.
    """
    if not files:
        raise BadInput("Name a file or a folder of logs or traces: fairpair cases PATH")
    to_file = str(out) != "-"
    if to_file and out.suffix != ".jsonl":
        raise BadInput(f"--out {out}: drafts are JSON Lines, so end the name in .jsonl.")
    if to_file and os.path.lexists(out):
        raise BadInput(f"{out} exists, so nothing was written. Name a new file with --out.")

    from fairpair.system import jsontext
    from fairpair.traces.drafts import draft_cases
    from fairpair.traces.options import TraceOptions

    options = TraceOptions(pair_by=pair_by, success_by=success_by, own_tools=tuple(own_tools or ()))
    drafts = draft_cases(files, options, secret_keys or ())
    if not drafts.rows:
        raise BadInput(
            f"{', '.join(files[:5])}: no trace shows both an instruction and a model or tool call. "
            "Record the trace's input, or gen_ai.input.messages on its model calls."
        )
    text = "".join(f"{jsontext.dumps(row)}\n" for row in drafts.rows)
    if to_file:
        _write(out, text)
    else:
        sys.stdout.write(text)
    said = [
        f"Traces read: {drafts.traces:,}. Left out, with no instruction or no call: "
        f"{drafts.left_out:,}. Drafts written{f' to {out}' * to_file}: {len(drafts.rows):,}.",
        *drafts.notes,
        "A draft expects what the recorded agent did, which may be wrong, and it may hold personal "
        'data. Read each one with its data.review, then delete its "draft": true.',
    ]
    print("\n".join(said), file=sys.stdout if to_file else sys.stderr)
    return 0


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Name a file that you can write.") from None
