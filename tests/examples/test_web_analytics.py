"""The web_* examples on the real sample, read through the BigQuery emulator."""

import csv
import io
import json
import os
from collections import Counter

import pyarrow.parquet as pq
import pytest

from tests.project import real_input
from tests.reports.receivers import slack
from tests.servers import installation
from tests.stores.targets.bigquery import BigQuery

__all__ = ["slack"]
pytestmark = pytest.mark.xdist_group("bigquery")

DAY = ("--start", "2017-08-01")


def tally(text):
    return {row["path"]: int(row["hits"]) for row in csv.DictReader(io.StringIO(text))}


def sample():
    return pq.read_table(real_input("web_analytics/ga_sample.parquet"))


def expected():
    return tally(real_input("web_analytics/ga_page_tally.csv").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def dataset(bigquery_server):
    """The sample's day, and a table on either side of it that a day's run must not count."""
    from google.cloud.bigquery import LoadJobConfig, ParquetOptions

    dataset, sessions = bigquery_server.fresh(), sample()
    config = LoadJobConfig(source_format="PARQUET")
    config.parquet_options = ParquetOptions.from_api_repr({"enableListInference": True})
    for day, rows in [("20170731", sessions[:3]), ("20170801", sessions), ("20171101", sessions[:3])]:
        pq.write_table(rows, file := io.BytesIO())
        table = f"{dataset.name}.ga_sessions_{day}"
        dataset.client.load_table_from_file(file, table, rewind=True, job_config=config).result()
    return dataset


@pytest.fixture
def analytics(examples, dataset, bigquery):
    examples.connection("bigquery", BigQuery(dataset).conn)
    examples.variable("ga_table", f"{dataset.name}.ga_sessions_*")
    return examples


def test_sql_gives_the_tally_and_slack_hears_of_the_leading_page_once(analytics, slack):
    analytics.variable("web_channel", "#web")
    for _ in range(2):
        analytics.cli("run", "web_analytics", *DAY)
    found = tally((analytics.lake / "web/pages/2017-08-01.csv").read_text(encoding="utf-8"))
    assert found == expected() and (len(found), sum(found.values())) == (314, 10_939)
    assert [message["text"] for message in slack.messages] == [
        "Top pages on 2017-08-01\nLeading page: /home\nIts hits: 2,212\nAll page hits: 10,939"
    ]


def test_a_beam_job_gives_the_same_tally(analytics):
    analytics.variable("beam_python", installation.program("beam-python"))
    analytics.cli("run", "web_analytics_beam", *DAY)
    assert (
        tally((analytics.lake / "web/pages_by_beam/2017-08-01.csv").read_text(encoding="utf-8")) == expected()
    )


def test_r_draws_the_chart(analytics, monkeypatch):
    monkeypatch.setenv("PATH", str(installation.program("Rscript").parent), prepend=os.pathsep)
    assert "Drew 10 pages, led by /home" in analytics.cli("run", "web_analytics_r", *DAY).output
    page = analytics.lake / "_headrace/reports/web_analytics_r/top_pages/top_pages.html"
    assert "data:image/png;base64,iVBORw0KGgo" in page.read_text(encoding="utf-8")


def test_referrers_reach_cloud_storage_as_csv_and_json(analytics, gcs):
    analytics.variable("web_exports", gcs.url)
    analytics.cli("run", "web_referrers", *DAY)
    hits = [hit for session in sample()["hits"].to_pylist() for hit in session]
    counts = Counter((hit["referer"], hit["page"]["hostname"]) for hit in hits)
    as_json = json.loads(gcs.get("referrers/2017-08-01.json"))
    as_csv = csv.DictReader(io.StringIO(gcs.get("referrers/2017-08-01.csv").decode()))
    for rows in (as_json, as_csv):
        assert {(row["referer"] or None, row["host"]): int(row["hits"]) for row in rows} == counts


def test_the_summary_is_mailed_with_a_table_and_an_attachment(analytics, smtp):
    analytics.connection("smtp_default", smtp.json)
    analytics.variable("web_recipients", "ana@example.com, bo@example.com")
    analytics.cli("run", "web_summary", *DAY)
    [mail] = smtp.mails
    assert mail.recipients == ["ana@example.com", "bo@example.com"]
    html = mail.message.get_body("html").get_content()
    channel, sessions = Counter(sample()["channelGrouping"].to_pylist()).most_common(1)[0]
    assert ">2,556<" in html and f">{channel}</td>" in html and f">{sessions:,}</td>" in html
    [attachment] = mail.message.iter_attachments()
    assert attachment.get_filename() == "pages-2017-08-01.csv"
    assert tally(attachment.get_content()) == expected()
