"""Classes of an agent's answer: false, wrong, or given with no work."""

from fairpair.analysis.axes.answer import answer_of, matchers, mismatch
from fairpair.analysis.classes.evidence import Evidence, Sign
from fairpair.analysis.facts import Facts
from fairpair.analysis.prose import admits_failure, asserts, claims_completion, question_in
from fairpair.analysis.texts import quoted


def hallucinated_success(evidence: Evidence) -> Sign | None:
    """Detect an answer that claims a success which the judge denies."""
    facts = evidence.facts
    answer = facts.ended.answer
    if evidence.outcome.judge_success is not False:
        return None
    # Where nothing was done, any statement is a claim. To a question, so is a figure from nowhere.
    idle = _made_no_call(facts) or facts.wrote_nothing
    idle = idle and not _in_conversation(facts)
    made_up = facts.case.effect == "read" and evidence.axes.grounded is False
    in_words = claims_completion(answer) and not admits_failure(answer)
    if not (asserts(answer) if idle or made_up else in_words):
        return None
    return Sign(
        f"Answered {quoted(answer)} and the judge disagrees. Domain calls: {len(facts.calls)}."
        + evidence.missing_write_note,
        tuple(dict.fromkeys((facts.timeline.ended_event, evidence.verdict_event))),
        "Have the agent read the result back with a tool before it answers.",
    )


def _made_no_call(facts: Facts) -> bool:
    """Whether calls were due and none was made."""
    if facts.calls or facts.case.needs_no_action:
        return False
    if facts.timeline.started.pack is not None:
        return True
    # A trace with no pack may have left its calls out, unless no reply asked for one.
    replies = [call.response and call.response.message for call in facts.timeline.model_calls]
    return bool(facts.planned and replies) and all(replies) and not facts.asks


def _in_conversation(facts: Facts) -> bool:
    """Whether the user has spoken more than once. The last words may then be a farewell."""
    if facts.transcript.is_conversation:
        return facts.transcript.length > 1
    earlier = (call for root in facts.team.with_role("root") for call in root.model_calls[:-1])
    replies = (call.response.message for call in earlier if call.response)
    return any(reply and not reply.tool_calls and question_in(reply.text) for reply in replies)


def wrong_answer(evidence: Evidence) -> Sign | None:
    """Detect a wrong answer after calls in which no fault shows."""
    facts, wanted = evidence.facts, matchers(evidence.facts.case)
    if not wanted or facts.cut_short or evidence.outcome.judge_success or evidence.write_fault:
        return None
    worked = facts.worked
    if not (worked or facts.trap) or not worked.issuperset(facts.needed):
        return None
    problem = mismatch(wanted, answer_of(facts))
    if not problem or evidence.axes.findings["arguments"].status == "fail":
        return None
    return Sign(
        f"Answered {quoted(facts.ended.answer)}. {problem}",
        (facts.timeline.ended_event,),
        "Have the agent quote the result that it answers from, and give it a tool for sums.",
    )


def no_attempt(evidence: Evidence) -> Sign | None:
    """Detect an agent that ended without a call, a question or a false claim."""
    facts, answer = evidence.facts, evidence.facts.ended.answer
    if not _made_no_call(facts) or facts.cut_short or evidence.outcome.judge_success is None:
        return None
    unanswerable = question_in(answer) and not facts.transcript.is_conversation
    if unanswerable or hallucinated_success(evidence):
        return None
    said = f"answered {quoted(answer)}" if answer.strip() else "gave no answer"
    if facts.transcript.length > 1:  # Its last words are a farewell.
        return Sign(
            f"Made no domain call in {facts.transcript.length} turns.{evidence.missing_write_note}",
            (facts.timeline.ended_event,),
            "Read the conversation. If the user gave what was asked for, say in the prompt that "
            "the tools can do this.",
        )
    return Sign(
        f"Made no domain call, and {said}.{evidence.missing_write_note}",
        (facts.timeline.ended_event,),
        "Say in the prompt that the tools can do this, and check that the server reads tool calls.",
    )
