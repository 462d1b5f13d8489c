"""FTP servers whose listings are cut short, or say little."""

import ftplib

import pytest

from headrace import Pipeline
from headrace.model.errors import AccessError, DataError, StepError
from tests.filesystems.conftest import address
from tests.servers.ftp_main import MOST_NAMES, TRUNCATING, WITH_PATHS, WITHOUT_MLSD


@pytest.fixture
def load(project, ftp):
    def run(login, pattern="*.csv"):
        project.connection("there", ftp.but(login=login).json)
        p = Pipeline("job", retries=0)
        p.file("rows", f"{address(ftp)}/{pattern}", conn="there", settle=0)
        p.load("rows", mode="replace")
        p.run()
        return [n for (n,) in project.rows("rows")]

    return run


def put_files(ftp, count, name="file {}.csv"):
    for n in range(count):
        ftp.put(name.format(n), b"n\n%d\n" % n)


@pytest.mark.parametrize("count", [MOST_NAMES - 1, MOST_NAMES, 2 * MOST_NAMES - 1])
def test_a_truncated_listing_is_completed_from_its_other_end(ftp, load, count):
    put_files(ftp, count)
    assert load(TRUNCATING) == list(range(count))


def test_a_listing_that_cannot_be_completed_stops_a_load_and_a_copy(project, ftp, load):
    put_files(ftp, 2 * MOST_NAMES)
    with pytest.raises(DataError, match="lists only 10 of the folder's names"):
        load(TRUNCATING)
    p = Pipeline("send")
    p.copy("send", f"{address(ftp)}/*", conn="there", to="out")
    with pytest.raises(DataError, match="LimitRecursion"):
        p.run()


def test_pure_ftpd_in_another_language(ftp, load, monkeypatch):
    retrlines = ftplib.FTP.retrlines
    monkeypatch.setattr(ftplib.FTP, "getwelcome", lambda _: "220 Willkommen bei Pure-FTPd")
    monkeypatch.setattr(ftplib.FTP, "retrlines", lambda *args: retrlines(*args) and "226 10 Treffer")
    for count in (3, MOST_NAMES + 3):
        put_files(ftp, count)
        assert load(TRUNCATING) == list(range(count))


@pytest.mark.parametrize(("folder", "error"), [("unreadable", AccessError), ("forbidden", StepError)])
def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(ftp, load, folder, error):
    put_files(ftp, 1, "open/{}.csv")
    put_files(ftp, 1, folder + "/{}.csv")
    with pytest.raises(error, match=folder):
        load(WITHOUT_MLSD, "*/*.csv")
    assert load(WITHOUT_MLSD, "o*/*.csv") == [0]


@pytest.mark.parametrize(
    ("login", "pattern"), [(WITHOUT_MLSD, "*/*.csv"), (WITHOUT_MLSD, "**/*.csv"), (WITH_PATHS, "*/*.csv")]
)
def test_names_that_do_not_match_cost_no_commands(ftp, load, monkeypatch, login, pattern):
    put_files(ftp, 2, "in/{}.csv")
    put_files(ftp, 20, "in/{}.pdf")
    ftp.put("in/folder.csv/a.pdf", b"")
    sent, putcmd = [], ftplib.FTP.putcmd
    monkeypatch.setattr(ftplib.FTP, "putcmd", lambda self, line: (sent.append(line), putcmd(self, line)))
    assert load(login, pattern) == [0, 1]
    assert [line for line in sent if ".pdf" in line] == []


def test_a_hudi_table_is_seen_where_nlst_hides_its_log(ftp, load):
    ftp.put("t/.hoodie/hoodie.properties", b"")
    ftp.put("t/a.parquet", b"")
    with pytest.raises(DataError, match="Hudi"):
        load(WITHOUT_MLSD, "**/*.parquet")
