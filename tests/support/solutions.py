"""Playing a case's solution straight on a session."""

from typing import Any

from fairpair.spec.case import Case
from fairpair.spec.solution import final_answer, resolve, saved_value
from fairpair.worlds import Session

# Text that would break, or run, if an argument were pasted into code.
AWKWARD_TEXTS = [
    'it\'s "quoted" \'\'\' """',
    "back\\slash \\n \\x28 \\(\\",
    "one\ntwo\r\n\tthree",
    "'); print(6 * 7); ('",
    "cat(file_name='f') + ls () {0} %s",
    "import os\n%time\n!true\nexit()",
    "한글 😀 é Execution failed.",
]


def play(session: Session, case: Case, steps: int | None = None) -> dict[str, Any]:
    """The saved results of the first `steps` steps, none of which may fail."""
    saved: dict[str, Any] = {}
    for step in (case.solution or ())[:steps]:
        result = session.call(step.tool, resolve(step.args, saved))
        assert not result.is_error, (case.id, step.tool, result.text)
        saved[step.save or ""] = saved_value(result.text)
    return saved


def solve(session: Session, case: Case) -> str:
    return final_answer(case, play(session, case))
