"""A request of fairpair's own to a model, such as the grader's or the user's, with what it cost."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp

from fairpair.analysis.cost import estimated_usage
from fairpair.events import ModelRequest, ModelResponse, Usage
from fairpair.providers.dialect import Reply
from fairpair.providers.histories import ModelHistory, new_history
from fairpair.providers.http import read_body
from fairpair.providers.prices import priced_request, priced_response
from fairpair.providers.provider import Provider, ProviderReply
from fairpair.providers.refusals import RefusalKind, kind_of_reply, stop_message, was_cut
from fairpair.providers.streams import ReplyTooLarge
from fairpair.spec.prices import Prices
from fairpair.system import jsontext, masking
from fairpair.system.clock import Clock


@dataclass(frozen=True, slots=True)
class SideReply:
    """A model's text, or why there is none. The fields of its spend are as in `Graded`."""

    text: str
    problem: str | None  # a sentence, with the provider's words and the fix if it refused
    refusal: RefusalKind | None
    cut: bool  # the text ends at a limit on output
    scripted: bool
    usage: Usage | None
    prices: Prices | None
    charged: float | None
    estimate: Usage | None
    billed_retries: tuple[Usage | None, ...]
    guess: Usage  # at an attempt whose usage is unknown

    @property
    def retried(self) -> tuple[Usage, ...]:
        """The usage of each earlier attempt that may be billed, or a guess at it."""
        return tuple(usage or self.guess for usage in self.billed_retries)


class SideCall:
    """One request. Its `result` holds what may be billed, also if `send` was cancelled.

    `asker` is such as "the grader", and `texts` are those of the history, for an estimate.
    """

    def __init__(
        self, provider: Provider, history: ModelHistory, texts: Sequence[str], asker: str
    ) -> None:
        self._provider = provider
        self._history = history
        self._texts = texts
        self._asker = asker
        # Until a reply says otherwise, the request may be billed.
        self._answer, self._reply = ProviderReply(0, [], accepted=True), Reply()
        self._broken: str | None = None

    async def send(self, clock: Clock, stream: bool = False, seconds: float | None = None) -> None:
        """Send it, with the provider's retries, and wait for at most `seconds`."""
        history = self._history
        route, body = history.request(False, stream)
        if self._provider.model.stream_options:
            history.dialect.ask_for_usage(body)
        try:
            async with asyncio.timeout(seconds):
                answer = self._answer = await self._provider.send(
                    "POST", route, history.headers, jsontext.encode(body), clock
                )
                if answer.stream:
                    self._reply = history.read_stream(await read_body(answer.stream))[0]
                else:
                    self._reply = answer.read(history.dialect)
        except (aiohttp.ClientError, ReplyTooLarge, ValueError, OSError) as error:
            # Only the kind of error: its text may quote the key's header.
            self._broken = f"The model of {self._asker} did not answer ({type(error).__name__})."

    def refused_for(self, parameter: str) -> bool:
        """Whether the provider refused the request, and named this parameter."""
        return self._answer.status in (400, 422) and parameter in (self._reply.error or "")

    def result(self) -> SideReply:
        """Return the reply and the spend so far."""
        model, answer, reply = self._provider.model, self._answer, self._reply
        request = priced_request(model, ModelRequest(t=0, id=0, dialect="", model=model.name))
        response = priced_response(model, request, ModelResponse(t=0, id=0, model=reply.model))
        problem, guess = self._broken, estimated_usage(self._texts, None)
        if refusal := kind_of_reply(answer.status, reply):
            said = stop_message(refusal, answer.status, reply.error or "", f"of {self._asker}")
            problem = masking.masked(said)
        billed = answer.accepted or answer.status == 200
        return SideReply(
            text=reply.message.text if reply.message and not problem else "",
            problem=problem,
            refusal=refusal,
            cut=was_cut(reply.finish_reason),
            scripted=model.scripted or answer.header("x-fairpair-scripted") is not None,
            usage=reply.usage if billed else None,
            prices=response.prices or request.prices,
            charged=reply.charged,
            estimate=guess if billed and not reply.usage else None,
            billed_retries=answer.billed_retries,
            guess=guess,
        )


async def ask_about(
    provider: Provider, prompt: str, record: str, seconds: float, asker: str
) -> SideReply:
    """Send a system prompt and the JSON text that it asks about, and wait that long."""
    # A prompt that is sent once would pay for a cache and never read it.
    history = new_history(provider.model.model_copy(update={"alias": None, "cache": False}), prompt)
    # Some servers read `<|im_end|>` and its like as the end of our message, even inside JSON.
    history.add_text("user", record.replace("<", "\\u003c"))
    call = SideCall(provider, history, [prompt, record], asker)
    await call.send(Clock(), seconds=seconds)
    return call.result()


def object_text(reply: str) -> str:
    """Return the part of a reply that may be one JSON object, after any thoughts."""
    text = reply.rpartition("</think>")[2]
    return text[text.find("{") : text.rfind("}") + 1]
