"""A loopback stand-in for the `get-submissions` operation of Prolific's OpenAPI file."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

API_TOKEN = "prolific-test-token"
STUDY_ID = "60d9aadeb86739de712faee0"
MAX_PAGE_SIZE = 20


class SubmissionsHandler(BaseHTTPRequestHandler):
    """It has no do_POST, so any request but a GET fails."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.server.requests.append(query)
        self.server.is_responsive.wait(30)
        if self.server.forced_status:
            self.send_json(self.server.forced_status, {"detail": self.headers["Authorization"]})
        elif self.headers["Authorization"] != f"Token {API_TOKEN}":
            self.send_json(401, {"error": {"status": 401, "title": "Authentication failed"}})
        elif url.path != "/api/v1/submissions/" or query.get("study") != STUDY_ID:
            self.send_json(400, {"status": 400, "title": "Invalid study"})
        else:
            page_size = min(int(query.get("page_size", 20)), MAX_PAGE_SIZE)
            start = (int(query.get("page", 1)) - 1) * page_size
            self.send_json(200, {"results": list(self.server.submissions.values())[start : start + page_size]})

    def send_json(self, status, body):
        content = json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), "Retry-After": 120}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class ProlificServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), SubmissionsHandler)
        self.submissions, self.requests, self.forced_status = {}, [], None
        self.is_responsive = threading.Event()
        self.is_responsive.set()
        url = f"http://127.0.0.1:{self.server_port}/api/v1/"
        self.environment = {"PROLIFIC_API_URL": url, "PROLIFIC_API_TOKEN": API_TOKEN}

    def set_submission(self, number, status="ACTIVE"):
        """Return the ids that participant `number` has in their link."""
        participant_id, submission_id = f"a{number:023x}", f"b{number:023x}"
        self.submissions[number] = {"id": submission_id, "participant_id": participant_id, "status": status}
        return {"prolific_pid": participant_id, "prolific_study": STUDY_ID, "prolific_session": submission_id}


@contextmanager
def run_prolific_server():
    with ProlificServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_responsive.set()
        server.shutdown()
