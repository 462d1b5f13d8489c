"""`file` and `export` in every place, through the command."""

from tests.api.web import Reply
from tests.filesystems.conftest import address, on


@on("s3", "gcs", "sftp", "ftp", "ftps")
def test_a_glob_is_loaded_once_and_exported_in_partitions(project, store):
    project.connection("there", store.json)
    project.pipeline(f"""
        p.file("sales", "{address(store)}/in/*.csv", conn="there")
        p.load("sales", mode="append")
        p.export("sales", "{address(store)}/out/sales.csv", partition_by="shop", conn="there")
    """)
    store.put("in/1.csv", b"shop,n\na,1\n")
    project.cli("run", "job")
    store.put("in/2.csv", b"shop,n\nb,2\n")
    project.cli("run", "job")
    assert project.rows("sales") == [("a", 1), ("b", 2)]
    exported = {name: store.get(name).split() for name in store.files() if name.startswith("out/")}
    assert exported == {
        "out/shop=a/sales.csv": [b"shop,n", b"a,1"],
        "out/shop=b/sales.csv": [b"shop,n", b"b,2"],
    }


def test_a_web_file_is_read_under_its_connection(project, web):
    project.connection("site", f"{web.url}/files")
    project.pipeline("""
        p.file("sales", "/sales.csv", conn="site")
        p.load("sales", mode="replace")
    """)
    for number in (1, 2):
        web.answer = Reply(b"n\n%d\n" % number, headers={"ETag": f'"{number}"'})
        project.cli("run", "job")
        assert project.rows("sales") == [(number,)]
    assert [asked.path for asked in web.asked if asked.method == "GET"] == ["/files/sales.csv"] * 2
