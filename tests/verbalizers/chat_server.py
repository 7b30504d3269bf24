"""A mock Chat Completions server on the loopback interface."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return 200, {"id": "1", "object": "chat.completion", "model": "tiny-2", "choices": [choice]}, {}


def make_error(status, message, headers=None, **error_fields):
    return status, {"error": {"message": message, **error_fields}}, headers or {}


class ChatRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        response = self.server.script.pop(0) if self.server.script else self.server.answer(request)
        status, body, headers = make_completion(response) if isinstance(response, str) else response
        content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def run_chat_server():
    """The server returns the responses in `server.script` first, and then calls `server.answer(request)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatRequestHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.requests, server.headers, server.script = [], [], []
        server.answer = lambda request: 'The word "great" supports a positive reading.'
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
