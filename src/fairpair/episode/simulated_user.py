"""A model that plays the user from a case's brief. It sees the messages and nothing else."""

import re
from dataclasses import dataclass, replace

from fairpair.episode.dialogue import CaseUser, Said, User
from fairpair.episode.providers import Providers
from fairpair.episode.side_call import SideCall, SideReply
from fairpair.events import UserCall, UserTurn
from fairpair.providers.histories import ModelHistory, new_history
from fairpair.providers.provider import Provider
from fairpair.recorder.recording import Recording
from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort
from fairpair.spec.manifest import digest_of
from fairpair.spec.user import OPENING, USER_PROMPT, UserSpec
from fairpair.system import limits
from fairpair.system.clock import Clock

_STOP = re.compile(r"[*`]*#{2,} ?(?:STOP|TRANSFER|OUT[-_ ]OF[-_ ]SCOPE) ?#{2,}[*`]*", re.IGNORECASE)
_SEEDED_APIS = ("chat", "gemini")
# `[model]` may set these for its agents, and providers refuse them in a request with no tools.
_FOR_TOOLS = ("tool_choice", "parallel_tool_calls", "tool_config", "toolConfig")


def user_for(
    cohort: Cohort, case: Case, mode: str, trial: int, providers: Providers
) -> User | None:
    """Return an episode's user, if it has one. No control meets a model."""
    spec, model = cohort.modes[mode], cohort.user_model
    if not case.is_conversation or spec.agent in ("script", "nop"):
        return None
    if not (case.user and model) or spec.shape == "script":
        return CaseUser(case) if case.written_messages else None
    # It shares the rate limit of the entry in `[providers]` that serves it.
    serving = (
        name
        for name, other in cohort.providers_of(model.name).items()
        if other.base_url == model.base_url
    )
    provider = providers.for_agents(model, next(serving, None))
    seed = int(digest_of([cohort.seed, case.id, trial]), 16) % 2**31  # the same in every mode
    most = (cohort.user or UserSpec()).max_turns
    return CaseUser(case, SimulatedUser(case.user, provider, seed, most, cohort.budget.seconds))


def _spoken(text: str) -> str:
    """A reply less its thoughts, which quote the brief, and less what no process could be given."""
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    return text.replace("\0", "").encode(errors="replace").decode()


@dataclass(frozen=True, slots=True)
class SimulatedUser(User):
    """Asks its model once for each message. `seconds` is how long the provider may be silent."""

    brief: str
    provider: Provider
    seed: int
    max_turns: int
    seconds: float

    async def next_turn(self, said: Said, recording: Recording) -> UserTurn:
        turn = UserTurn(t=0.0, turn=len(said) // 2 + 1, simulated=True)
        if any(isinstance(event, UserTurn) and event.last for event in said):
            return replace(turn, stop="done")
        reply = await self._write(said, turn.turn, recording)
        written, error = _spoken(reply.text), reply.problem
        text, stops = _STOP.sub("", written).strip(), bool(_STOP.search(written))
        if stops and not any(map(str.isalnum, text)):
            return replace(turn, text=written.strip(), stop="done")
        if reply.cut and not stops:  # Half an id would be held against the agent.
            error = "The user's message was cut off. Raise max_tokens in [user.model] parameters."
            return replace(turn, stop="failed", error=error)
        if not text:
            return replace(turn, stop="failed", error=error or "The user's model wrote nothing.")
        if len(text) > (most := limits.USER_MESSAGE_CHARACTERS):
            error = f"The user's model wrote over {most:,} characters."
            return replace(turn, stop="failed", error=error)
        if turn.turn > self.max_turns:
            return replace(turn, text=text, stop="done" if stops else "max_turns")
        # "Yes, do it. ###STOP###" must reach the agent. Nobody leaves with their first words.
        return replace(turn, text=text, last=stops and bool(said))

    async def _write(self, said: Said, turn: int, recording: Recording) -> SideReply:
        call = await self._ask(said, self.seed, turn, recording)
        if call.refused_for("seed"):  # as Mistral's API does
            call = await self._ask(said, None, turn, recording)
        reply = call.result()
        if reply.problem and reply.refusal and reply.refusal.stops_run:
            recording.halt.stop_all(reply.problem)
        return reply

    def _history(self, said: Said, seed: int | None) -> ModelHistory:
        """The conversation from the user's side, on which the agent is the one who prompts."""
        model = self.provider.model
        parameters = {k: v for k, v in model.parameters.items() if k not in _FOR_TOOLS}
        if seed is not None and model.api in _SEEDED_APIS:
            parameters["seed"] = seed
        model = model.model_copy(update={"alias": None, "parameters": parameters})
        history = new_history(model, USER_PROMPT + self.brief)
        history.add_text("user", OPENING)
        for event in said:
            role = "assistant" if isinstance(event, UserTurn) else "user"
            history.add_text(role, event.text if event.text.strip() else "(no reply)")
        return history

    async def _ask(self, said: Said, seed: int | None, turn: int, recording: Recording) -> SideCall:
        model, texts = self.provider.model, [USER_PROMPT, self.brief, *(e.text for e in said)]
        call = SideCall(self.provider, self._history(said, seed), texts, "the simulated user")
        stream = model.stream or bool(model.parameters.get("stream"))
        try:
            await call.send(Clock(self.seconds), stream)
        finally:
            self._record(call.result(), turn, recording)
        return call

    def _record(self, reply: SideReply, turn: int, recording: Recording) -> None:
        """Add each attempt that the provider may have billed."""
        name, t = self.provider.model.name, recording.now()
        call = UserCall(t=t, turn=turn, model=name, scripted=reply.scripted, prices=reply.prices)
        for usage in reply.billed_retries:
            recording.add(replace(call, usage=usage, estimate=None if usage else reply.guess))
        if reply.usage or reply.estimate:
            spent = replace(call, usage=reply.usage, estimate=reply.estimate)
            recording.add(replace(spent, charged=reply.charged))
