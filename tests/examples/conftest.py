import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from headrace.cli.init import EXAMPLES, make_project
from headrace.examples.samples import DOTENV
from tests.project import real_input


@pytest.fixture
def examples(project):
    """The demo's pipelines and .env, without its samples."""
    make_project(project.path, EXAMPLES / "demo", DOTENV)
    return project


@pytest.fixture
def web():
    """The joke API, ten at a time and with ids that shift, and the log."""
    jokes = json.loads(real_input("jokes/index.json").read_text(encoding="utf-8"))
    log = real_input("log_levels/ibm_rsvp_sample.log").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/random_ten":
                start, server.served = server.served, server.served + server.batch
                ten = [jokes[n % len(jokes)] | {"id": n} for n in range(start, server.served)]
                body = json.dumps(ten).encode()
            else:
                body = log
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.served, server.batch = f"http://127.0.0.1:{server.server_port}", 0, 10
        server.jokes = sorted({(joke["type"], joke["setup"], joke["punchline"]) for joke in jokes})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
