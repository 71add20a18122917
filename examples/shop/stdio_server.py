"""Just enough of MCP to serve functions over stdio.

A world starts once per episode, and this starts far faster than an SDK. `fairpair init` writes a
world that uses the official one.
"""

import inspect
import json
import sys
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Function = Callable[..., object]
TYPES = {str: "string", int: "integer"}


class Server:
    def __init__(self, name: str) -> None:
        self._name = name
        self._functions: dict[str, Function] = {}
        self._listings: list[Json] = []

    def tool(self, *, read_only: bool) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            parameters = inspect.signature(function).parameters
            properties = {name: {"type": TYPES[p.annotation]} for name, p in parameters.items()}
            schema = {"type": "object", "properties": properties, "required": list(parameters)}
            self._functions[function.__name__] = function
            self._listings.append(
                {
                    "name": function.__name__,
                    "description": function.__doc__,
                    "inputSchema": schema,
                    "annotations": {"readOnlyHint": read_only},
                }
            )
            return function

        return register

    def run(self) -> None:
        for line in sys.stdin.buffer:
            request = json.loads(line)
            if "id" in request:
                answer = self._answer(request["method"], request.get("params", {}))
                print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)

    def _answer(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                about = {"name": self._name, "version": "1"}
                greeting = {"capabilities": {"tools": {}}, "serverInfo": about}
                return {"result": {"protocolVersion": "2025-06-18", **greeting}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": self._listings}}
            case "tools/call":
                return {"result": self._call(params["name"], params.get("arguments") or {})}
        return {"error": {"code": -32601, "message": f"unknown method {method}"}}

    def _call(self, name: str, arguments: Json) -> Json:
        try:
            text, failed = json.dumps(self._functions[name](**arguments)), False
        except (LookupError, TypeError, ValueError) as error:
            text, failed = str(error), True
        return {"content": [{"type": "text", "text": text}], "isError": failed}
