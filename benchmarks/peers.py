"""The scripted model and a 35-tool MCP server, in a process that no measurement counts.

python -m benchmarks.peers PORT DELAY
"""

import asyncio
import json
import sys
from typing import Any

from aiohttp import web

CALLS = 10
SCHEMA = {
    "type": "object",
    "properties": {"key": {"type": "string", "description": "Which record to read."}},
    "required": ["key"],
}
TOOLS = [
    {"name": f"table_{n}", "description": f"Read one record of table {n}.", "inputSchema": SCHEMA}
    for n in range(35)
]
JUDGE = {"name": "evaluate", "description": "The judge.", "inputSchema": {"type": "object"}}
RECORD = json.dumps({"record": "x" * 200})
ACTED: set[str | None] = set()  # The gate refuses a judge that passes an untouched world.


async def chat(request: web.Request) -> web.Response:
    """Calls ten tools in turn, then answers. It counts results without parsing the prompt."""
    body = await request.read()
    done = body.count(b'"tool_call_id"')
    call = {"name": f"table_{done}", "arguments": json.dumps({"key": "first"})}
    calls = [{"id": f"call_{done}", "type": "function", "function": call}]
    message = {"content": None, "tool_calls": calls} if done < CALLS else {"content": "Done."}
    finish = "tool_calls" if done < CALLS else "stop"
    if delay := float(sys.argv[2]):
        await asyncio.sleep(delay)
    prompt = len(body) // 4
    reply = {
        **{"id": "chat", "object": "chat.completion", "created": 0, "model": "m"},
        "choices": [
            {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        ],
        "usage": {"prompt_tokens": prompt, "completion_tokens": 10, "total_tokens": prompt + 10},
    }
    return web.json_response(reply, headers={"x-fairpair-scripted": "1"})


async def mcp(request: web.Request) -> web.Response:
    message = await request.json()
    if "id" not in message:
        return web.Response(status=202)
    params, reply = message.get("params") or {}, dict[str, Any](jsonrpc="2.0", id=message["id"])
    match message["method"]:
        case "initialize":
            server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}}
            reply["result"] = {**server, "protocolVersion": params["protocolVersion"]}
        case "tools/list":
            reply["result"] = {"tools": [*TOOLS, JUDGE] if "episode" in request.query else TOOLS}
        case "tools/call":
            episode, text = request.query.get("episode"), RECORD
            if params["name"] == JUDGE["name"]:
                text = json.dumps({"success": episode in ACTED})
            else:
                ACTED.add(episode)
            reply["result"] = {"content": [{"type": "text", "text": text}]}
        case _:
            reply["error"] = {"code": -32601, "message": "Method not found"}
    return web.json_response(reply)


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/v1/chat/completions", chat), web.post("/mcp", mcp)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
