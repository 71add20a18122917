"""tau-bench's result files: a list of runs, each with its task, its reward and its messages."""

from collections.abc import Iterable, Iterator

from fairpair.events import Message, ToolCall, Verdict
from fairpair.providers.fields import arguments_of, string, table, tables
from fairpair.spec.case import Answer, Case, Step
from fairpair.spec.manifest import digest_of
from fairpair.spec.solution import escaped
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile, stem_of
from fairpair.traces.formats.builders.transcript import Transcript
from fairpair.traces.messages import MessageReader
from fairpair.traces.spans import BrokenTrace, Trace, TracedTurn
from fairpair.traces.values import decoded, first, text, whole

TITLE = "tau-bench results"
LISTS = ()
# The files list no tools. These are the ones that write in the airline and retail domains.
WRITE_TOOLS = ("book_*", "cancel_*", "exchange_*", "modify_*", "return_*", "send_*", "update_*")
_STOP = "###STOP###"
_SHOWN = "API output: "  # how the text strategies show a tool's result


def recognises(record: Json) -> bool:
    """Whether the record is one run of a task."""
    return {"task_id", "reward", "traj"} <= record.keys()


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield a trace for each run. The file's name is their mode, since it names no model."""
    mode = stem_of(source.path)
    for number, record in enumerate(records, 1):
        if not recognises(record) or tables(record["traj"]) != record["traj"]:
            raise BrokenTrace(f"run {number} has no task_id, reward or list of messages.")
        if not record["traj"]:
            source.skip("runs that an error ended, with no message kept")
            continue
        if not source.is_new(digest_of(record)):
            source.merge("runs that came more than once")
            continue
        trace = Trace(id=f"{source.key} {number}", timed=False, write_tools=WRITE_TOOLS)
        trace.setup = mode, source.key  # Two files of one name may be two models'.
        _talk(trace, record["traj"])
        _judge(trace, record)
        yield trace


def case_of(trace: Trace, brief: str, actions: Iterable[Json], wanted: Iterable[str]) -> Case:
    """Return a task as a case, with its reference actions and the first thing to be said."""
    steps = (
        Step(tool=text(a.get("name")), args=escaped(table(first(a, "kwargs", "arguments"))))
        for a in actions
    )
    said = next(iter(wanted), None)
    figure = whole(said)
    return Case(
        id=text(trace.attributes["case_id"]),
        instruction=trace.turns[0].text if trace.turns else brief,
        user=brief or None,
        solution=tuple(steps),
        answer=said and (Answer(contains=said) if figure is None else Answer(number=figure)),
    )


def unsaid_failures(unsaid: Iterable[str]) -> tuple[str, ...]:
    """Return a judge's failure for each thing that the user had to be told, and was not."""
    return tuple(f'The user was never told "{each}".' for each in unsaid)


def _talk(trace: Trace, entries: list[Json]) -> None:
    agent, reader, waiting = Transcript(trace, "agent"), MessageReader(), None
    for number, entry in enumerate(entries):
        said, role = text(entry.get("content")), entry.get("role")
        if role == "assistant":
            reply = reader.reply(entry) or Message("assistant")
            reply = reply if reply.tool_calls else _acted(reply, f"action {number}")
            # Only a reply's first call is run.
            agent.reply(Message("assistant", reply.text, reply.tool_calls[:1]))
            waiting = next(iter(reply.tool_calls), None)
        elif waiting and (role == "tool" or said.startswith(_SHOWN)):
            result = said.removeprefix(_SHOWN)
            agent.result(
                waiting.id, result, is_error=result.startswith(("Error", "Unknown action"))
            )
            waiting = None
        elif role == "system":
            agent.system(said)
        else:
            agent.user(said, turn=False)
            trace.turns.append(TracedTurn(agent.now, said, simulated=True, closes=_STOP in said))


def _acted(reply: Message, call_id: str) -> Message:
    """The `act` and `react` strategies write each call, and each word to the user, as JSON."""
    _, found, written = reply.text.rpartition("Action:")
    action = table(decoded(written.strip())) if found else {}
    if not (name := string(action.get("name"))):
        return reply
    if name == "respond":
        return Message("assistant", text(table(action.get("arguments")).get("content")))
    return Message(
        "assistant", "", (ToolCall(call_id, name, arguments_of(action.get("arguments"))),)
    )


def _judge(trace: Trace, record: Json) -> None:
    info = table(record.get("info"))
    task, graded = table(info.get("task")), table(info.get("reward_info"))
    brief, outputs = text(task.get("instruction")), table(table(graded.get("info")).get("outputs"))
    unsaid = [output for output, found in outputs.items() if not found]
    wanted = task.get("outputs")
    trial = whole(record.get("trial"))
    trace.attributes = {
        # Each domain counts its tasks from 0.
        "case_id": f"{text(record['task_id'])}-{digest_of(brief)[:6]}",
        "task_id": record["task_id"],
        "trial": None if trial is None else trial + 1,
    }
    if task:
        said = [*unsaid, *map(text, wanted if isinstance(wanted, list) else ())]
        trace.case = case_of(trace, brief, tables(task.get("actions")), said)
    if type(reward := record["reward"]) in (int, float):
        trace.verdict = Verdict(abs(reward - 1) < 1e-6, failures=unsaid_failures(unsaid))
    if "reward_info" in info and not graded:  # The steps ran out before anyone ended the talk.
        trace.ending = "budget", "model_calls"
