"""A damaged file in the lake or the history is rebuilt or named, and never changes a result."""

import shutil

import pytest
from click.testing import CliRunner

from headrace.cli import headrace
from headrace.runtime.context import project_context
from headrace.runtime.dashboard import answer

DAMAGE = {
    "empty": lambda content: b"",
    "changed": lambda content: content[:3] + bytes([content[3] ^ 1]) + content[4:],
}


def dashboard():
    with project_context() as context:
        query = {"pipeline": "shop", "report": "daily"}
        return [
            answer(path, query, ["shop"], context, 0) for path in ("pipelines", "pipeline", "sheet", "page")
        ]


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_each_file_in_turn(project, shop, tmp_path, monkeypatch, damage):
    monkeypatch.setattr("os.fsync", lambda _: None)  # Only for speed.
    shop.fill()
    project.write("in/b.csv", "id,qty\n2,2\n4,0\n")
    shop.run()
    shop.run_tasks("unfinished", ["events", "orders"])
    state, saved = project.path / ".headrace", tmp_path / "saved"
    shutil.copytree(state, saved)
    stops = []
    for path, content in shop.files().items():
        shutil.rmtree(state)
        shutil.copytree(saved, state)
        path.write_bytes(damage(content))
        for command in (["runs", "shop"], ["rejects", "shop", "--all"], ["state"], ["state", "--gc"]):
            project.cli(*command)
        assert [page.status for page in dashboard()][:2] == [200, 200], path
        for options in ([], ["--full"]):
            result = CliRunner().invoke(headrace, ["run", "shop", *options], catch_exceptions=False)
            shop.require_kept_data()
            if result.exit_code:
                assert path.name in result.output, result.output
                stops.append(path)
                break
        else:
            assert shop.rejects() == [("check_orders", 4)], path
    # Only what holds data that the source has lost cannot be rebuilt.
    assert stops and all("a.csv" in path.parts or "mirrors" in path.parts for path in stops), stops


def test_damaged_rejects_are_named(project, shop):
    shop.fill()
    [file] = project.lake.glob("_headrace/rejects/**/*.parquet")
    file.write_bytes(b"")
    assert f"{file.name} is damaged" in project.cli("rejects", "shop").output
    assert f"{file.name} is damaged" in dashboard()[1].body


@pytest.mark.parametrize(("damage", "options"), [("empty", []), ("changed", ["--full"])])
def test_a_kept_copy_is_rebuilt_while_the_source_has_the_file(project, shop, damage, options):
    shop.fill()
    [copy] = project.lake.glob("_headrace/kept-files/**/b.csv/*")
    copy.write_bytes(DAMAGE[damage](copy.read_bytes()))
    shop.run(*options)
    (project.path / "in/b.csv").unlink()
    shop.run("--full")
    shop.require_kept_data()
