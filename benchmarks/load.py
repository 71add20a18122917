"""The agents' side of `added_time`: reads a job as JSON, and prints each call's seconds."""

import asyncio
import itertools
import json
import sys
import time
from collections.abc import Iterator

import aiohttp

WARM_UP = 5


def bodies(prompt_bytes: int, repeats: bool) -> Iterator[bytes]:
    """A tool call, or a conversation whose last message is new, and unless it `repeats` its first.

    A new first message, such as a prompt with the time in it, has the recorder read all again.
    """
    if not prompt_bytes:
        call = {"name": "table_0", "arguments": {"key": "first"}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        yield from itertools.repeat(json.dumps(request).encode())
    turns = range(prompt_bytes // 1000)
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"{n:<965}"} for n in turns]
    messages[-1]["content"] = f"{'%(last)d':<965}"
    messages[0]["content"] = f"{'%(first)d':<965}"
    form = json.dumps({"model": "m", "messages": messages}).encode()
    for number in itertools.count():
        yield form % {b"first": 0 if repeats else number, b"last": number}


async def timed(urls: list[str], prompt_bytes: int, repeats: bool, calls: int) -> list[float]:
    seconds = []

    async def episode(url: str) -> None:
        async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as http:
            sent = itertools.islice(bodies(prompt_bytes, repeats), WARM_UP + calls)
            for number, body in enumerate(sent):
                began = time.perf_counter()
                async with http.post(url, data=body, raise_for_status=True) as answer:
                    await answer.read()
                if number >= WARM_UP:
                    seconds.append(time.perf_counter() - began)

    await asyncio.gather(*map(episode, urls))
    return seconds


if __name__ == "__main__":
    print(json.dumps(asyncio.run(timed(**json.load(sys.stdin)))))
