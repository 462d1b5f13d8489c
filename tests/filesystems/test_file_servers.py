"""SFTP and FTP: who is trusted, and uploads that are cut."""

import ftplib
import os
import time

import paramiko
import pytest

from headrace.filesystems.base import TEMPORARY_SUFFIX
from headrace.filesystems.server import RefusedError
from headrace.model.errors import AccessError, PipelineError, StepError, TransientError
from tests.filesystems.conftest import address, on


@on("sftp", "ftp")
def test_a_url_may_hold_the_login_or_leave_all_to_the_connection(site, store):
    store.put("a", b"1")
    (site.project / ".ssh").mkdir()
    (site.project / ".ssh/known_hosts").write_text(getattr(store, "known_hosts", ""))
    with site.open(f"{store.url}/a") as file:
        assert file.url == f"{store.scheme}://tester@127.0.0.1:{store.port}/{store.name}/a"
        assert file.files.stat(file.path).size == 1
    for url in (
        f"{store.url}/a",
        f"/{store.name}/a",
        f"{store.name}/a",
        f"{store.scheme}:///~/{store.name}/a",
    ):
        assert site.read(url, store.json) == b"1"
    with pytest.raises(PipelineError, match="not the host and port"):
        site.open(f"{store.scheme}://127.0.0.1:{store.port + 1}/a", store.json)


def test_an_unknown_or_changed_host_key_is_refused(site, sftp):
    with pytest.raises(AccessError, match="is not known") as refusal:
        site.read(f"{address(sftp)}/a", sftp.but(extra={}).json)
    assert sftp.host_key in refusal.value.fix
    other = paramiko.ECDSAKey.generate().get_base64()
    with pytest.raises(AccessError, match="not the one expected"):
        site.read(f"{address(sftp)}/a", sftp.with_extra(host_key=other, no_host_key_check=True).json)


def test_airflows_ways_to_trust_a_host(site, sftp):
    sftp.put("a", b"1")
    known = site.file(f"@cert-authority * {sftp.host_key}\nnonsense x y\n{sftp.known_hosts}".encode())
    for extra in (
        {"known_hosts": str(known)},
        {"no_host_key_check": "true"},
        {"host_key": sftp.host_key.split()[1]},
    ):
        assert site.read(f"{address(sftp)}/a", sftp.but(extra=extra).json) == b"1"
    revoked = site.file(f"{sftp.known_hosts}@revoked * {sftp.host_key}\n".encode())
    with pytest.raises(AccessError):
        site.read(f"{address(sftp)}/a", sftp.but(extra={"known_hosts": str(revoked)}).json)


def test_sftp_signs_in_with_a_key(site, sftp):
    sftp.put("a", b"1")
    keyless = sftp.but(password="")
    for login in (sftp.with_key(), keyless.with_extra(private_key=sftp.key_file.read_text())):
        assert site.read(f"{address(sftp)}/a", login.json) == b"1"
    for login in (keyless, keyless.with_extra(private_key="not a key")):
        with pytest.raises(AccessError):
            site.read(f"{address(sftp)}/a", login.json)


def test_ftps_checks_the_certificate_and_never_falls_back(site, ftps, ftp):
    ftps.put("a", b"1")
    for url, server, reason in (
        (address(ftps), ftps, "not trusted"),
        (f"ftp:///{ftps.name}", ftps, "demands TLS"),
        (f"ftps:///{ftp.name}", ftp, "does not offer TLS"),
    ):
        with pytest.raises(AccessError, match=reason):
            site.read(f"{url}/a", server.json)
    assert site.read(f"{address(ftps)}/a", ftps.with_extra(verify=False).json) == b"1"


def test_a_cut_upload_leaves_the_old_file_and_the_next_one_tidies_up(site, ftp, proxy):
    ftp.put("a", b"old")
    link = proxy(ftp)
    link.cut_before(b"RNFR")
    with pytest.raises(TransientError):
        site.write(b"new", f"{address(ftp)}/a", link.connection.json)
    assert (ftp.get("a"), len(ftp.files())) == (b"old", 2)
    site.write(b"new", f"{address(ftp)}/a", link.connection.json)
    assert (ftp.get("a"), ftp.files()) == (b"new", ["a"])


@on("sftp", "ftp")
def test_another_files_upload_is_swept_only_once_abandoned(site, store):
    for name, age in (("running", 60), ("abandoned", 3 * 86400)):
        store.put(f".{name}{TEMPORARY_SUFFIX}", b"1")
        os.utime(store.path / f".{name}{TEMPORARY_SUFFIX}", (time.time() - age,) * 2)
    site.write(b"1", f"{address(store)}/a", store.json)
    assert store.files() == [f".running{TEMPORARY_SUFFIX}", "a"]


@on("sftp", "ftp")
def test_a_refused_upload_leaves_nothing_behind(site, store):
    store.put("a/inside", b"1")
    with pytest.raises(StepError, match="refused"):
        site.write(b"1", f"{address(store)}/a", store.json)
    assert store.files() == ["a/inside"]


@on("sftp", "ftp")
def test_a_server_that_will_not_rename_over_a_file(site, store, monkeypatch):
    store.put("a", b"old")
    with site.open(f"{address(store)}/a", store.json) as file:
        rename = file.files._rename

        def strict(old, new):
            if file.files.stat(new):
                raise RefusedError("it exists")
            rename(old, new)

        monkeypatch.setattr(file.files, "_rename", strict)
        file.files.put(site.file(b"new"), file.path)
    assert (store.get("a"), store.files()) == (b"new", ["a"])


@pytest.mark.parametrize("mode", [0o666, None])
def test_an_sftp_server_that_leaves_the_type_out_of_the_mode(site, sftp, monkeypatch, mode):
    sftp.put("in/a", b"1")
    unpack = paramiko.SFTPAttributes._unpack

    def without_type(found, message):
        unpack(found, message)
        found.st_mode = mode

    monkeypatch.setattr(paramiko.SFTPAttributes, "_unpack", without_type)
    with site.open(address(sftp), sftp.json) as folder:
        assert [file.path for file in folder.files.walk(folder.path)] == [f"/{sftp.name}/in/a"]
    assert site.read(f"{address(sftp)}/in/a", sftp.json) == b"1"


def _answering(text):
    def refuse(*_, **__):
        raise ftplib.error_perm(text)

    return refuse


def test_the_habits_of_other_ftp_servers(site, ftp, monkeypatch):
    ftp.put("a", b"1")
    monkeypatch.setattr(ftplib.FTP, "retrbinary", _answering("550 Failed to open file."))
    with pytest.raises(AccessError, match="permission denied"):
        site.read(f"{address(ftp)}/a", ftp.json)
    monkeypatch.setattr(
        ftplib.FTP, "login", _answering("530 Sorry, the maximum number of clients are connected")
    )
    with pytest.raises(TransientError, match="maximum number"):
        site.read(f"{address(ftp)}/a", ftp.json)


def test_a_name_cannot_carry_an_ftp_command(site, ftp):
    ftp.put("kept", b"1")
    with pytest.raises(PipelineError, match="line break"):
        site.read(f"{address(ftp)}/a\r\nDELE /{ftp.name}/kept", ftp.json)
    assert ftp.files() == ["kept"]
