"""The agents' side of `added_time`: reads a job as JSON, and prints each call's seconds."""

import asyncio
import json
import sys
import time

import aiohttp

WARM_UP = 5


def body_of(prompt_bytes: int) -> bytes:
    if not prompt_bytes:
        call = {"name": "table_0", "arguments": {"key": "first"}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        return json.dumps(request).encode()
    turns = range(prompt_bytes // 1000)
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"{n:<965}"} for n in turns]
    return json.dumps({"model": "m", "messages": messages}).encode()


async def timed(urls: list[str], prompt_bytes: int, calls: int) -> list[float]:
    body, seconds = body_of(prompt_bytes), []

    async def episode(url: str) -> None:
        async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as http:
            for number in range(WARM_UP + calls):
                began = time.perf_counter()
                async with http.post(url, data=body, raise_for_status=True) as answer:
                    await answer.read()
                if number >= WARM_UP:
                    seconds.append(time.perf_counter() - began)

    await asyncio.gather(*map(episode, urls))
    return seconds


if __name__ == "__main__":
    print(json.dumps(asyncio.run(timed(**json.load(sys.stdin)))))
