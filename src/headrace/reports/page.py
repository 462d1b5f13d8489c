"""Render a report as one self-contained HTML file."""

from base64 import b64encode
from dataclasses import asdict
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from headrace.reports.charts import vega_script
from headrace.reports.content import ReportContent

ASSETS = Path(__file__).with_name("assets")
POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'"


def asset(name: str) -> str:
    """Return the text of a file in assets/."""
    return (ASSETS / name).read_text(encoding="utf-8")


@cache
def _templates() -> Environment:
    return Environment(loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined)


def render_template(template: str, **values: Any) -> str:
    """Render a Jinja template from assets/, escaping the values."""
    return _templates().get_template(template).render(values)


def render_page(report: ReportContent, made: str) -> str:
    """Return the page's HTML. `made` is the time of the run, in ISO form."""
    scripts = [vega_script()] if any(card.spec for card in report.cards) else []
    scripts.append(asset("report.js"))
    hashes = " ".join(f"'sha256-{b64encode(sha256(one.encode()).digest()).decode()}'" for one in scripts)
    return render_template(
        "page.html",
        report=asdict(report) | {"made": made},
        scripts=scripts,
        style=asset("report.css"),
        policy=f"{POLICY}; script-src {hashes}",
    )
