"""Implements `headrace dashboard`."""

import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

import click

from headrace.model.context import STATE_FOLDER
from headrace.model.errors import PipelineError
from headrace.runtime.project import pipeline_files, project_of

if TYPE_CHECKING:
    from headrace.runtime.dashboard import Answer

_REFRESH_SECONDS = 3
# Any port, since a tunnel may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self) -> None:
        answer = self._answer()
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in (answer.headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _answer(self) -> "Answer":
        from headrace.runtime.context import project_context
        from headrace.runtime.dashboard import Answer, answer

        # A web page can point its own name at this machine, but cannot change the name that it asks for.
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            return Answer("The dashboard answers only at localhost.", status=403)
        path, _, query = self.path.removeprefix("/").partition("?")
        with project_context() as context:
            pipelines = sorted(path.name for path in (context.project / STATE_FOLDER).glob("history/*/"))
            return answer(path, dict(parse_qsl(query)), pipelines, context, _REFRESH_SECONDS)

    def log_message(self, format: str, *args: object) -> None:
        pass


@click.command("dashboard")
@click.option("--port", default=8050, show_default=True, type=click.IntRange(0, 65535), help="0 takes any.")
def command(port: int) -> None:
    """Serve the latest reports, runs, checks and rejected rows.

    It listens on this machine only, and its pages refresh by themselves.
    """
    pipeline_files(project_of())
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
    except OSError as error:
        raise PipelineError(
            f"Port {port} cannot be used: {error.strerror}.", "Choose another with --port."
        ) from None
    with server, suppress(KeyboardInterrupt):
        click.echo(f"The dashboard is at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops it).")
        server.serve_forever()
