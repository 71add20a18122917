"""The model as the probe plays it: one domain call for each agent, then every spawn in turn."""

import itertools
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fairpair.analysis.conventions import STOP_WORD, acknowledges, is_handoff, is_spawn_tool
from fairpair.analysis.names import match_tools, names_of
from fairpair.analysis.texts import leaves, text_of
from fairpair.episode.probe.pack_tools import may_run_a_function, safe_tools, spelled_by, spelled_in
from fairpair.episode.probe.routes import Persona, Selector, SpawnAttempt, SpawnRoute
from fairpair.episode.probe.stand_in import ERROR, NONCE
from fairpair.events import Tool
from fairpair.providers import Request
from fairpair.providers.schemas import acceptable_names
from fairpair.scripted import arguments
from fairpair.scripted.protocols import answer_schema, protocol_of, structured
from fairpair.scripted.rosters import listed_agents, speakers
from fairpair.scripted.server import Call, Turn
from fairpair.spec.mode import Mode
from fairpair.system import jsontext

_TRIES = 2  # One tool that fails may be the fault of the probe's arguments.
_MOST_ATTEMPTS = 256
_BACKGROUND_SECONDS = 5.0
_MANAGED_AGENT = {"task", "additional_args"}  # smolagents gives every managed agent these arguments


def _persona(request: Request) -> Persona:
    """What tells agents apart. Digits are left out, since prompts may hold the time."""
    prompt = "selector" if speakers(request) else re.sub(r"\d+", "", _prompt(request))
    return f"{prompt}{request.output_schema or ''}", frozenset(tool.name for tool in request.tools)


class Driver:
    """A policy that remembers, across starts of one mode, what is left to try.

    It makes one call at a time, so whoever speaks after a spawn is that spawn's worker.
    """

    def __init__(self, mode: Mode, pack: Sequence[Tool], spelling: dict[str, str] | None = None):
        self.mode = mode
        self.routes: dict[str, SpawnRoute] = {}
        self.held_back = False  # whether a reply was dropped, since it might have run a function
        self._pack = pack
        # The built-in planner knows a tool such as `files.read` by a name that providers accept.
        accepted = acceptable_names(pack) if mode.agent == "planner" else {}
        self._spelling = {tool.name: name for name, tool in accepted.items()} | (spelling or {})
        self._numbers = itertools.count(1)
        self._routes_of: defaultdict[Persona, set[SpawnRoute]] = defaultdict(set)
        self._tried: defaultdict[Persona, list[str]] = defaultdict(list)
        self._spawns = 0
        self._heard = threading.Condition()
        self._reset()

    def __call__(self, request: Request) -> Turn:
        protocol = protocol_of(request, self._pack, names_of(tuple(self._pack)))
        turn = self._turn(protocol.request)
        lists = {route.list_key for route in self.routes.values() if route.list_key}
        lists.update(key for given in self.mode.spawn_args for key, _ in leaves(given))
        if may_run_a_function(turn, self._pack, lists):
            self.held_back, turn = True, Turn("There is nothing more to do.")
        return protocol.written(turn)

    def _turn(self, request: Request) -> Turn:
        if self.mode.tool_search and len(request.tools) == 1 and not any(_results(request)):
            names = request.tools[0].schema["properties"]["names"]["items"]["enum"]
            return Turn(calls=[Call(request.tools[0].name, {"names": names})])
        who = _persona(request)
        with self._heard:
            self._await_worker(request, who)
            if self._handing_over(request, who):
                return self._answer(request)
            self._observe(request, who)
            if self.mode.shape == "planner":
                self._routes_of[who].update(self._routes(request))
            turn = self._domain_call(request, who) or self._spawn(request, who)
            self._busy[who] = turn is not None
            self._heard.notify_all()
            return turn or self._answer(request)

    def start_again(self) -> bool:
        """Close an episode, and return whether another could reach more."""
        if self._open and not self._open.reached:
            self._open.route.refused(self._open, self._open.sender[0])
        # A planner may allow only so many spawns, so a late failure is tried again as the first.
        for attempt in self._made[1:]:
            if attempt.kind in ("sure", "unknown") and not (attempt.reached or attempt.retried):
                attempt.sent, attempt.retried = None, True
        moved = self._moved
        self._reset()
        return moved and any(attempt.sent is None for attempt in self.attempts)

    @property
    def attempts(self) -> list[SpawnAttempt]:
        """Every spawn that has been tried or is still to try."""
        return [attempt for route in self.routes.values() for attempt in route.attempts]

    def corrected_spelling(self) -> dict[str, str]:
        """Return tools' names as spawns' errors gave them, if the probe had used others."""
        errors = (a.result or "" for a in self.attempts if a.route.list_key and not a.reached)
        found = spelled_in("\n".join(errors), self._pack)
        return {} if found.items() <= self._spelling.items() else self._spelling | found

    def _reset(self) -> None:
        self._made: list[SpawnAttempt] = []
        self._open: SpawnAttempt | None = None
        self._calls: Counter[Persona] = Counter()
        self._busy: dict[Persona, bool] = {}
        self._moved = False

    def _await_worker(self, request: Request, who: Persona) -> None:
        """Hold a planner whose spawn returned at once, until its worker has had its turn."""
        attempt = self._open
        if attempt and attempt.sender == who and acknowledges(_result_of(attempt, request)):
            self._heard.wait_for(
                lambda: attempt.reached and not any(map(self._busy.get, attempt.reached)),
                _BACKGROUND_SECONDS,
            )

    def _handing_over(self, request: Request, who: Persona) -> bool:
        """Whether a handoff was accepted, but takes effect only once its sender has finished."""
        attempt = self._open
        if not attempt or attempt.sender != who or attempt.reached or attempt.result is not None:
            return False
        result = _result_of(attempt, request)
        if not is_handoff(attempt.route.tool.name) or ERROR.search(result):
            return False
        attempt.result = result
        return True

    def _observe(self, request: Request, who: Persona) -> None:
        if not (attempt := self._open):
            return
        if who != attempt.sender:
            attempt.reached.add(who)
            attempt.route.started_worker(attempt)
            return
        self._open = None
        if not attempt.reached:
            attempt.result = _result_of(attempt, request)
            attempt.route.refused(attempt, _prompt(request))

    def _domain_call(self, request: Request, who: Persona) -> Turn | None:
        tools = [tool for tool in safe_tools(request.tools, self._pack) if _allows(request, tool)]
        tried = self._tried[who]
        results = [text for name, text in _results(request) if name in tried]
        if not tried or (results and not any(map(NONCE.search, results))):
            tools = [tool for tool in tools if tool.name not in tried and len(tried) < _TRIES]
        elif results or self._routes_of[who] or self._calls[who] > len(self._made):
            return None
        # Otherwise this is a new worker like an earlier one, which may be retried if it is idle.
        if not tools:
            return None
        if tools[0].name not in tried:
            tried.append(tools[0].name)
            self._moved = True
        self._calls[who] += 1
        text = f"probe{next(self._numbers)}"  # Frameworks answer a repeated call from a cache.
        return Turn(calls=[Call(tools[0].name, arguments.fill(tools[0].schema, text))])

    def _spawn(self, request: Request, who: Persona) -> Turn | None:
        if self.mode.shape != "planner" or self._spawns >= _MOST_ATTEMPTS:
            return None
        attempts = [attempt for route in self._routes(request) for attempt in route.attempts]
        if not attempts and self.mode.delegation == "code" and (names := speakers(request)):
            selector = self.routes.setdefault("", Selector())
            assert isinstance(selector, Selector)
            self._routes_of[who].add(selector)
            attempts = selector.offer(names)
        untried = (attempt for attempt in attempts if attempt.sent is None)
        onward = (a for a in attempts if a not in self._made and self._leads_on(a, {who}))
        if attempt := next(untried, None):
            self._moved = True
        elif not (attempt := next(onward, None)):
            # A question from code needs an answer even when nothing is left to learn.
            attempt = next((a for a in reversed(attempts) if not a.route.tool.name), None)
            return attempt.route.send(attempt, self._goal(), request) if attempt else None
        self._spawns += 1
        self._made.append(attempt)
        self._open, attempt.sender = attempt, who
        return attempt.route.send(attempt, self._goal(), request)

    def _leads_on(self, attempt: SpawnAttempt, passed: set[Persona]) -> bool:
        """Whether an untried spawn lies behind one that has been tried."""
        ahead = attempt.reached - passed
        passed |= ahead
        behind = (a for who in ahead for route in self._routes_of[who] for a in route.attempts)
        return any(other.sent is None or self._leads_on(other, passed) for other in behind)

    def _routes(self, request: Request) -> list[SpawnRoute]:
        own, declared = match_tools(request.tools, self._pack).own, self.mode.known_spawn_tools
        allowed = (tool for tool in request.tools if tool.name in own and _allows(request, tool))
        tools = [tool for tool in allowed if _starts_workers(tool, declared)]
        if not tools and self.mode.delegation == "code" and (schema := answer_schema(request)):
            equipped = len(own) < len(request.tools)
            # A worker's own answer may have a schema too; only the first agent's can be a plan.
            if not (equipped and self._open):
                tools = [Tool("", _prompt(request), schema)]
        return [self._route(tool, request) for tool in tools]

    def _route(self, tool: Tool, request: Request) -> SpawnRoute:
        key = jsontext.dumps([tool.name, tool.name and tool.description, tool.schema])
        if key not in self.routes:
            self._spelling = spelled_by(request, self._pack) | self._spelling
            names = [self._spelling.get(tool.name, tool.name) for tool in self._pack]
            known = arguments.fields(tool.schema).keys()
            tables = [given for given in self.mode.spawn_args if given.keys() <= known]
            roster = listed_agents(text_of(request.messages[:2], "system", "user"))
            route = SpawnRoute(tool, names, tables, roster)
            if is_handoff(tool.name):
                # Each agent is offered its peers too, and once for each of them is enough.
                planned = [a.given for a in self.attempts if a.route.tool.name == tool.name]
                route.attempts = [
                    a for a in route.attempts if not a.given or a.given not in planned
                ]
            self.routes[key] = route
        return self.routes[key]

    def _answer(self, request: Request) -> Turn:
        text = f"Probe report {next(self._numbers)}: there is nothing more to do."
        if (schema := answer_schema(request)) is not None:
            return structured(request, arguments.fill(schema, text))
        done = all(attempt.sent is not None for attempt in self.attempts)
        return Turn(f"{text} {STOP_WORD}" if done and STOP_WORD in _prompt(request) else text)

    def _goal(self) -> str:
        return f"Probe errand {next(self._numbers)}: call one of your tools, then report."


def _starts_workers(tool: Tool, declared: Sequence[str]) -> bool:
    managed = not declared and arguments.fields(tool.schema).keys() == _MANAGED_AGENT
    return managed or is_spawn_tool(tool.name, declared)


def _allows(request: Request, tool: Tool) -> bool:
    return not request.calls_forbidden and request.forced_tool in (None, "*", tool.name)


def _prompt(request: Request) -> str:
    return text_of(request.messages, "system")


def _result_of(attempt: SpawnAttempt, request: Request) -> str:
    results = [text for name, text in _results(request) if name == attempt.route.tool.name]
    return results[-1] if results else ""


def _results(request: Request) -> Iterator[tuple[str, str]]:
    """The tool and the result of each call in the conversation."""
    names = {call.id: call.name for message in request.messages for call in message.tool_calls}
    for message in request.messages:
        if message.tool_call_id in names:
            yield names[message.tool_call_id], message.text
