"""Makes release_0_1/ from its dags/: python -m tests.stored.make_release_0_1 PYTHON_WITH_0_1 NEW_FOLDER"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import smtp
from tests.stored import archive
from tests.stored.surroundings import change_source, run_tasks, web_site

SOURCE = """
create table orders (id bigint primary key, changed bigint);
insert into orders select n, n * 10 from range(1, 6) as numbers(n);
create table visits as select date '2025-01-01' + (n // 2)::integer as day, 'home' as page from range(8) as numbers(n);
create table stock as select 7 as n;
create table queue as select unnest([1, 2]) as n;
create schema crm;
create table crm.people (id bigint primary key, name varchar);
insert into crm.people values (1, 'Ada');
create table crm.tags as select 'new' as tag;
"""


class Maker:
    def __init__(self, python, folder):
        self.python, self.folder = python, folder

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def run(self, *args, status=0):
        command = [self.python, Path(self.python).with_name("headrace"), "run", *args]
        assert subprocess.run(command, cwd=self.folder).returncode == status

    def modes(self):
        self.write("items/a.csv", "id,shop,price\n1,a,1.5\n2,a,2.5\n3,b,3.5\n")
        self.run("whole")
        self.write("items/a.csv", "id,shop,price\n1,a,1.75\n3,b,3.5\n")
        self.run("whole")
        # The first day comes second, and the third has a key of the first.
        for day, ids in [(2, (3,)), (1, (1, 2)), (3, (1, 4))]:
            rows = "".join(f"{id_},2025-01-0{day},{day * 10}\n" for id_ in ids)
            self.write(f"sales/2025-01-0{day}.csv", f"id,day,amount\n{rows}")
            self.run("daily", "--start", f"2025-01-0{day}")
        self.run("each_run")
        self.run("each_run")

    def appends_by_file(self):
        self.edit("dags/files.py", "in ('error', 'fatal')", "in ('error')")
        self.write("logs/a.csv", "n,level\n1,error\n2,fatal\n3,info\n")
        self.write("logs/b.csv", "n,level\n4,error\n4,error\n")
        self.run("logs")
        self.edit("dags/files.py", "in ('error')", "in ('error', 'fatal')")
        self.run("logs")
        self.edit("logs/a.csv", "3,info\n", "3,info\n5,error\n")
        self.write("logs/c.csv", "n,level\n6,error\n")
        self.run("logs")
        (self.folder / "logs/c.csv").unlink()
        self.run("logs")

    def rejects(self):
        self.write("payments/a.csv", "id,amount\n1,-10\n2,-20\n3,-30\n")
        self.run("checked", status=1)
        self.write("payments/a.csv", "id,amount\n1,10\n2,-20\n3,-30\n")
        self.write("payments/b.csv", "id,amount\n4,40\n5,50,extra\n")
        self.run("checked")
        self.edit("payments/a.csv", "-30", "30")
        self.run("checked")

    def kept_and_cached_files(self):
        self.write("drops/a.csv", "n\n1\n")
        self.write("drops/b.csv", "n\n2\n")
        self.run("kept")
        (self.folder / "drops/a.csv").unlink()
        self.run("kept")
        # Rows are cached when the same file is parsed a second time.
        self.write("site/rates.csv", "id,rate\n1,5\n")
        self.edit("dags/files.py", "rate * 2", "rate * 1")
        self.run("cached")
        self.edit("dags/files.py", "rate * 1", "rate * 2")
        self.run("cached")

    def copies(self):
        for name in ("letters/a.txt", "letters/b.txt", "outbox/c.txt"):
            self.write(name, f"{name}\n")
        self.run("copies")
        for taken in ("sent/plain/a.txt", "sent/named/x_a.txt"):
            (self.folder / taken).unlink()

    def killed_copy(self):
        """Leave a delivery that is recorded only in the journal, and whose receiver has taken the file."""
        self.write("bills/a.txt", "a\n")
        self.write("bills/b.txt", "b\n")
        dying = "path: path if path == 'a.txt' else __import__('signal').raise_signal(9)"
        self.edit("dags/files.py", "path: path", dying)
        self.run("killed", status=-9)
        self.edit("dags/files.py", dying, "path: path")
        (self.folder / "sent/bills/a.txt").unlink()

    def mirrors(self):
        self.run("tables")
        change_source(self.folder, "delete from orders where id = 3; insert into orders values (6, 60)")
        self.run("tables")
        for ids, options in [((1, 2, 3, 4), ()), ((1, 2, 4), ("--full",)), ((1, 2, 4, 5), ())]:
            self.write("site/tickets.json", json.dumps([{"id": id_, "changed": id_ * 10} for id_ in ids]))
            self.run("api", *options)

    def unfinished_airflow_run(self):
        run_tasks(self.python, self.folder, "queue", "load_first", "tenfold")
        change_source(self.folder, "delete from queue")


def main(python, to):
    maker = Maker(python, archive.MADE_AT)
    maker.folder.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        shutil.copytree(Path(__file__).parent / "release_0_1/dags", maker.folder / "dags")
        change_source(maker.folder, SOURCE)
        with smtp.start() as mail, web_site(maker.folder, patch):
            patch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", mail.url)
            maker.modes()
            maker.appends_by_file()
            maker.rejects()
            maker.kept_and_cached_files()
            maker.copies()
            maker.killed_copy()
            maker.mirrors()
            maker.unfinished_airflow_run()
    archive.save(maker.folder, to)
    shutil.rmtree(maker.folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).absolute())
