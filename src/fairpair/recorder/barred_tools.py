"""Taking denied and hidden tools out of a model request."""

from fairpair.providers.dialect import Dialect
from fairpair.recorder.recording import Recording
from fairpair.system import jsontext
from fairpair.system.jsontext import Json


def without_barred_tools(
    recording: Recording, dialect: Dialect, raw: bytes, body: Json
) -> tuple[Json, tuple[str, ...], tuple[str, ...]]:
    """Return the body less the denied and the hidden tools, and the names of each kind.

    `body` shares its tools with other requests, so any change is made to a new parse of `raw`.
    """
    offered: set[str] = set()

    def note(name: str) -> bool:
        offered.add(name)
        return False

    if recording.denied or recording.hidden:
        dialect.remove_tools(body, note)
    denied = set(filter(recording.is_denied, offered))
    hidden = set(filter(recording.is_hidden, offered))
    if not (denied or hidden):
        return body, (), ()
    body = jsontext.loads(raw)
    removed = dialect.remove_tools(body, denied.__contains__)
    return body, removed, dialect.remove_tools(body, hidden.__contains__)
