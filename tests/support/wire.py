"""An HTTP server whose every byte, and its time, is the test's choice."""

import json
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.client import parse_headers

JSON, EVENTS = "application/json", "text/event-stream"


def certified(folder):
    """A server's context for 127.0.0.1, and the file by which a client trusts it."""
    key, certificate = folder / "key.pem", folder / "ca.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *more], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, str(certificate)


def response(body, kind=JSON, status=200, sized=True, more=""):
    """A response's bytes. If it is not `sized`, only the connection's end ends it."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    more += f"Content-Length: {len(body)}\r\n" * sized
    head = f"HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Type: {kind}\r\n{more}\r\n"
    return head.encode() + body


@contextmanager
def wire_server(answer, tls=None, handshake=0.0, linger=0.0):
    """Serve `answer(path, headers, json)`, one request for each connection, and give the URL."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            time.sleep(handshake)
            with suppress(OSError, IndexError):
                own = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                with own, own.makefile("rb") as file:
                    path, headers = file.readline().split()[1].decode(), parse_headers(file)
                    body = file.read(int(headers.get("content-length", 0)))
                    own.sendall(answer(path, headers, json.loads(body or "{}")))
                    time.sleep(linger)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def mcp_reply(request, **capabilities):
    """What a small server with a handshake and the one tool `look` replies."""
    about = {"protocolVersion": "2025-03-26", "serverInfo": {"name": "small", "version": "1"}}
    results = {
        "initialize": about | {"capabilities": {"tools": {}, **capabilities}},
        "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "seen"}]},
        "resources/subscribe": {},
    }
    head, method = {"jsonrpc": "2.0", "id": request.get("id")}, request.get("method")
    if method in results:
        return head | {"result": results[method]}
    return head | {"error": {"code": -32601, "message": "Method not found"}}
