"""What every place that holds files must do."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from headrace.filesystems.probe import probe
from headrace.model.errors import AccessError, PipelineError, TransientError
from tests.filesystems.conftest import address, on

everywhere = on("s3", "gcs", "sftp", "ftp", "ftps")


@pytest.fixture
def place(site, store):
    with site.open(address(store), store.json) as found:
        yield found


@everywhere
def test_bytes_arrive_unchanged_and_replace_the_old_ones(site, store, place):
    file = place / "new/folder/a.bin"
    for content in (random.Random(1).randbytes(1_500_000), b"a\r\nb\n\0", b""):
        place.files.put(site.file(content), file.path)
        assert store.get("new/folder/a.bin") == content
        assert place.files.fetch(file.path, site.scratch()).read_bytes() == content
        assert place.files.stat(file.path).size == len(content)
    assert store.files() == ["new/folder/a.bin"]


@everywhere
def test_awkward_names_are_taken_as_written(site, store, place):
    names = ["a b.csv", "100%.csv", "x#1+2.csv", "dt=2024-01-01/größe.csv", "[1]; -a.csv"]
    for name in names:
        site.write(name.encode(), f"{address(store)}/{name}", store.json)
    assert sorted(store.files()) == sorted(names)
    found = {info.path: place.files.fetch(info.path, site.scratch()) for info in place.files.walk(place.path)}
    assert {path: file.read_text() for path, file in found.items()} == {(place / n).path: n for n in names}


@everywhere
def test_walk_keeps_to_its_folder_and_depth(store, place):
    for name in ("in/a", "in/x/b", "in/x/y/c", "inner/d"):
        store.put(name, b"12")
    folder = (place / "in").path

    def names(depth):
        return sorted(info.path.removeprefix(folder) for info in place.files.walk(folder, depth))

    assert [names(1), names(2), names(None)] == [["/a"], ["/a", "/x/b"], ["/a", "/x/b", "/x/y/c"]]
    assert list(place.files.walk(folder, 1)) == [place.files.stat(f"{folder}/a")]


@everywhere
def test_what_is_missing_is_no_error_except_to_fetch(site, store, place):
    store.put("folder/a", b"1")
    missing = (place / "none/b").path
    assert place.files.stat(missing) is None
    assert place.files.stat((place / "folder").path) is None
    assert list(place.files.walk(missing)) == list(place.files.walk((place / "folder/a").path)) == []
    with pytest.raises(FileNotFoundError):
        place.files.fetch(missing, site.scratch())
    place.files.remove(missing)
    place.files.remove((place / "folder/a").path)
    assert store.files() == []


@everywhere
def test_a_file_version_never_outlives_the_content(store, place):
    versions = []
    for content in (b"one", b"two"):
        store.put("a", content)
        versions.append(place.files.stat((place / "a").path).version)
    assert versions[0] is None or versions[0] != versions[1]


@on("s3", "gcs")
def test_threads_share_a_bucket(site, place):
    def round_trip(number):
        path = (place / str(number)).path
        place.files.put(site.file(b"%d" % number), path)
        return place.files.stat(path).size, int(place.files.fetch(path, site.scratch()).read_bytes())

    with ThreadPoolExecutor(place.files.concurrent) as pool:
        assert list(pool.map(round_trip, range(10, 26))) == [(2, number) for number in range(10, 26)]


@on("s3", "sftp", "ftp", "ftps")
def test_a_wrong_password_fails_at_once_and_is_not_shown(site, store, caplog):
    caplog.set_level("INFO")
    wrong = store.but(password="wr0ng-one").json
    with pytest.raises(AccessError) as refusal:
        site.read(f"{address(store)}/a", wrong)
    with pytest.raises(AccessError):
        probe(site.connection("there"), site)
    assert "wr0ng" not in f"{refusal.value}{caplog.text}"


@on("s3", "sftp", "ftp", "ftps")
def test_probe_says_what_answered(site, store):
    site.connections["there"] = store.json
    assert f"127.0.0.1:{store.port}" in probe(site.connection("there"), site)


def test_probe_leaves_databases_to_their_stores(site):
    site.connections["db"] = "postgresql://127.0.0.1/db"
    assert probe(site.connection("db"), site) is None


@on("s3", "gcs", "sftp", "ftp")
def test_a_cut_connection_is_a_passing_fault(site, store, proxy, monkeypatch):
    monkeypatch.setattr("headrace.filesystems.gcs.RETRY_SECONDS", 0.1)
    store.put("a", b"1")
    link = proxy(store)
    link.cut_before(rb"GET |SSH-2|RETR", times=100)
    once = {"retries": {"total_max_attempts": 1}}
    through = link.connection.with_extra(
        endpoint_url=f"http://127.0.0.1:{link.connection.port}", config_kwargs=once
    )
    with site.open(f"{address(store)}/a", through.json) as file:
        with pytest.raises(TransientError):
            file.files.fetch(file.path, site.scratch())
        assert link.cuts
        link.cut_before(b"never")
        assert file.files.fetch(file.path, site.scratch()).read_bytes() == b"1"


@everywhere
def test_a_connection_of_another_type_is_refused(site, store):
    with pytest.raises(PipelineError, match='has the type "postgresql"'):
        site.open(address(store), "postgresql://127.0.0.1/db")


def test_a_private_local_file_stays_private_when_replaced(site):
    private = site.file(b"old")
    private.chmod(0o600)
    site.write(b"new", str(private))
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (b"new", 0o600)


@on("sftp")
def test_a_private_sftp_file_stays_private_when_replaced(site, store):
    store.put("a.csv", b"old")
    (private := store.path / "a.csv").chmod(0o600)
    site.write(b"new", f"{address(store)}/a.csv", store.json)
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (b"new", 0o600)
