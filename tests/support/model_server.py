"""An OpenAI-compatible server whose answers and faults a test chooses."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_answer(content, finish_reason="stop", **message_fields):
    choice = {"finish_reason": finish_reason, "message": {"role": "assistant", "content": content, **message_fields}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def build_failure(status, message="failed", headers=(), **error_fields):
    return status, {"error": {"message": message, **error_fields}}, dict(headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def _send(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self._send(
            *(
                (200, {"data": [{"id": name} for name in self.server.models]})
                if self.path == "/v1/models"
                else (404, {})
            )
        )

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            request = body | {
                "prompt": body["messages"][0]["content"],
                "headers": self.headers,
                "number": len(server.requests),
            }
            server.requests.append(request)
            server.active_count += 1
            server.max_active_count = max(server.max_active_count, server.active_count)
        response = server.respond(request) if self.path == "/v1/chat/completions" else (404, {})
        with server.lock:
            server.active_count -= 1
        if response:
            self._send(*response)
        else:
            self.close_connection = True


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A client may close its connection early."""


@contextmanager
def serve_model(respond=lambda request: build_answer("好的")):
    """`respond` returns a status, a body and any headers, or None to drop the connection."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.respond, server.models, server.requests, server.lock = respond, ["my-model"], [], threading.Lock()
        server.active_count = server.max_active_count = 0
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
