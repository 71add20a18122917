"""A receiver on loopback with the routes of an OTLP collector and of Langfuse's API."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from fairpair.traces.values import iso

_TIMES = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), "2026-01-01T00:00:00Z")


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.exports, self.scores = [], [], []
        self.status = self.score_status = 200
        self.stuck = False  # the cursor never advances

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def spans(self):
        resources = (resource for export in self.exports for resource in export["resourceSpans"])
        return [s for r in resources for scope in r["scopeSpans"] for s in scope["spans"]]

    def observations(self):
        """The spans, as the API's reference says that Langfuse gives them back."""
        for span in self.spans:
            values = attributes(span)

            def take(name, values=values):
                return values.pop(f"langfuse.observation.{name}", None)

            yield {
                "id": _hex(span["spanId"]),
                "traceId": _hex(span["traceId"]),
                "parentObservationId": _hex(span.get("parentSpanId", "")) or None,
                "projectId": "p",
                "name": span["name"],
                "startTime": iso(int(span["startTimeUnixNano"]) // 10**6 * 10**6),
                "endTime": iso(int(span["endTimeUnixNano"]) // 10**6 * 10**6),
                "type": take("type").upper(),
                "input": take("input"),
                "output": take("output"),
                "model": take("model.name"),
                "usageDetails": json.loads(take("usage_details") or "{}"),
                "metadata": {"attributes": values},
            }


def attributes(span):
    return {pair["key"]: next(iter(pair["value"].values())) for pair in span["attributes"]}


def _hex(written):
    return base64.b64decode(written).hex()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        server.requests.append((self.path, self.headers, len(body)))
        if server.status != 200:
            self._answer(server.status, {"message": "refused"})
        elif self.path.endswith("/v1/traces"):
            server.exports.append(MessageToDict(ExportTraceServiceRequest.FromString(body)))
            self._answer(200, None)
        elif server.score_status == 207:
            self._answer(207, {"accepted": 0, "rejected": len(json.loads(body)), "errors": []})
        elif server.score_status == 400:  # A server that takes one score, and no list of them.
            self._answer(400, {"message": "Invalid request data"})
        else:
            server.scores += json.loads(body)
            self._answer(202, {"message": "Accepted"})

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        server.requests.append((url.path, self.headers, query))
        if url.path == "/api/public/v2/observations":
            entries = list(server.observations())
        else:
            entries = [
                {key: score[key] for key in ("id", "name", "dataType")}
                | {"value": score["value"] == 1, "projectId": "p", "source": "API", **_TIMES}
                | {"environment": "default", "subject": {"kind": "trace", "id": score["traceId"]}}
                for score in server.scores
                if score["dataType"] == "BOOLEAN"
            ]
        start = 0 if server.stuck else int(query.get("cursor", 0))
        meta = {"limit": 50, "cursor": str(start + 50) if entries[start + 50 :] else None}
        self._answer(server.status, {"data": entries[start : start + 50], "meta": meta})

    def _answer(self, status, value):
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
