"""Harbor's Agent Trajectory Interchange Format, with subagents in the file or in others."""

from collections.abc import Iterator
from pathlib import PurePath

from fairpair.providers.fields import string, table, tables
from fairpair.spec.manifest import digest_of
from fairpair.system.jsontext import Json
from fairpair.traces import own
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats.atif import atif_log, harbor
from fairpair.traces.formats.atif.agents import AgentReader, Document
from fairpair.traces.formats.atif.atif_steps import embedded, ours, refs_of
from fairpair.traces.spans import BrokenTrace, Trace
from fairpair.traces.values import text

TITLE = "ATIF trajectories"
LISTS = ()
_NEWEST = 8


def recognises(record: Json) -> bool:
    """Whether the record is a trajectory, or the result of a Harbor trial."""
    return string(record.get("schema_version")).startswith("ATIF-") or harbor.is_trial(record)


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield each trajectory, and a link from it to each file or session that it refers to."""
    for number, record in enumerate(records):
        if harbor.is_trial(record):
            harbor.follow_trial(record, source)
            continue
        _check(record, source)
        if PurePath(source.path).parent.name == "user-agent":
            source.skip("trajectories of a simulated user")
            source.covers_folder = True
            continue
        key = f"{source.key} {number}" if number else source.key
        document = Document(key, record)
        trace = Trace(id=key, pieces=[document], part_of=_session(record))
        harbor.add_trial(trace, source)
        named = record.get("session_id") or record.get("trajectory_id")
        if named and not source.is_new(digest_of(record)):
            source.merge("trajectories that came more than once")
            continue
        for trajectory in embedded(record):
            for path in _paths(trajectory):
                if found := source.follow(path):
                    document.files[path] = found
                    yield Trace(id=found, part_of=key)
            # Before version 1.7, a subagent could be named by its session alone.
            for ref in _refs(trajectory):
                if ref.get("trajectory_id") or ref.get("trajectory_path") in document.files:
                    continue
                if (session := _session(ref)) and session != _session(record):
                    yield Trace(id=session, part_of=key)
        yield trace


def finish(trace: Trace, tally: RecordTally) -> None:
    """Turn the trajectories of one episode into its spans, or into the log that was exported."""
    if not trace.pieces:
        return
    top: Json = trace.pieces[0].trajectory
    if "log" in ours(top):
        trace.log = atif_log.restore(top)
        trace.attributes[own.RUN] = ours(top).get("run")
        return
    described = table(top.get("agent"))
    trace.attributes = (
        table(top.get("extra"))
        | {"agent": described.get("name"), "model": described.get("model_name")}
        | {"session_id": top.get("session_id")}
        | trace.attributes
    )
    AgentReader(trace, tally).read()


def _check(record: Json, source: SourceFile) -> None:
    major, _, minor = string(record.get("schema_version")).removeprefix("ATIF-v").partition(".")
    if major != "1":
        raise BrokenTrace("a record in it is no trajectory of ATIF's version 1.")
    if minor not in map(str, range(_NEWEST + 1)):
        source.tally.note(f"ATIF-v1.{minor[:20]} is read as ATIF-v1.{_NEWEST}, the newest known.")
    for trajectory in embedded(record):
        if tables(steps := trajectory.get("steps")) != steps:
            raise BrokenTrace("a trajectory's steps are not a list of objects.")


def _session(holder: Json) -> str | None:
    return f"session {text(holder['session_id'])}" if holder.get("session_id") else None


def _refs(trajectory: Json) -> Iterator[Json]:
    for step in trajectory["steps"]:
        for ref in refs_of(step):
            yield ref | {"trajectory_path": string(ref.get("trajectory_path"))}


def _paths(trajectory: Json) -> list[str]:
    paths = [ref["trajectory_path"] for ref in _refs(trajectory)]
    return list(filter(None, [*paths, string(trajectory.get("continued_trajectory_ref"))]))
