"""The model's sources: rows in memory that change at random, and are written out as files and tables."""

import gzip
from datetime import date, timedelta
from itertools import count

import duckdb

from tests.contract.rebuild import COLUMNS, as_csv, row

DAYS = [date(2025, 1, 1) + timedelta(days=n) for n in range(4)]
_KEYS = range(1, 9)
_IN_WINDOW = "day >= $start and day < $end"


class Sources:
    """Holds four sets of rows.

    - items: a snapshot with a key, whose rows come, change and go.
    - daily: such a snapshot for each day. Days have keys in common.
    - events: rows without a key for each day, to which late ones are added.
    - logs: files of rows without a key, which grow, move, go, and are rotated and compressed.
    """

    def __init__(self, project, chance):
        self._project, self._chance, self._serial = project, chance, count(100)
        self._items = self._snapshot(DAYS[0])
        self._daily = {day: self._snapshot(day) for day in DAYS}
        self._events = {day: self._lines(day) for day in DAYS}
        self._logs = {"app.csv": self._lines()}
        self._written = {}
        project.connection("source", f"duckdb:///{project.path}/source.duckdb")
        self._write()

    @staticmethod
    def declare(p, source, name, **options):
        """Declare a source, and return the condition that picks a run's rows from it."""
        urls = {"items": "items.csv", "daily": "daily/{{ ds }}.csv", "logs": "logs/*"}
        if source in urls:
            p.file(name, f"in/{urls[source]}", columns=COLUMNS, format="csv", deletes="follow", **options)
        elif source == "items table":
            p.table(name, "source", "items", cursor="v", key="id", deletes="follow", **options)
        else:
            p.table(name, "source", source.removesuffix(" table"), **options)
            return _IN_WINDOW
        return "true"

    def rows(self, day):
        """Return the rows that a run of this day should find in each source."""
        items, daily = tuple(self._items.values()), tuple(self._daily[day].values())
        return {
            "items": items,
            "items table": items,
            "daily": daily,
            "daily table": daily,
            "events table": tuple(self._events[day]),
            "logs": tuple(line for lines in self._logs.values() for line in lines),
        }

    def change(self, day):
        """Change some of the sources, and say what happened to the logs."""
        chance = self._chance
        for rows, own in ((self._items, DAYS[0]), (self._daily[day], day)):
            if chance.random() < 0.7:
                if len(rows) > 2 and chance.random() < 0.4:
                    del rows[chance.choice(list(rows))]
                rows |= {id_: row(id_, own, next(self._serial)) for id_ in chance.sample(_KEYS, 2)}
        if chance.random() < 0.7:
            self._events[day] += self._lines(day)
        change = chance.choice(
            [self._add, self._grow, self._move, self._rotate, self._compress, self._expire]
        )
        change(chance.choice(list(self._logs)))
        self._write()
        return f"{change.__name__[1:]} -> { {name: len(lines) for name, lines in self._logs.items()} }"

    def _snapshot(self, day):
        return {id_: row(id_, day, next(self._serial)) for id_ in self._chance.sample(_KEYS, 3)}

    def _lines(self, day=DAYS[0]):
        lines = [row(next(self._serial), day, 1) for _ in range(self._chance.randint(1, 2))]
        return lines + lines[: self._chance.randint(0, 1)]

    def _new_name(self, like=""):
        return f"{self._chance.choice('az')}{next(self._serial)}.csv{'.gz' * like.endswith('.gz')}"

    def _add(self, _):
        self._logs[self._new_name()] = self._lines()

    def _grow(self, name):
        self._logs[name] += self._lines()

    def _move(self, name):
        self._logs[self._new_name(name)] = self._logs.pop(name)

    def _rotate(self, name):
        self._grow(name)
        self._move(name)
        self._logs[name] = self._lines()

    def _compress(self, name):
        self._logs[self._new_name(".gz") if f"{name}.gz" in self._logs or ".gz" in name else f"{name}.gz"] = (
            self._logs.pop(name)
        )

    def _expire(self, name):
        del self._logs[name]
        self._add(name)

    def _write(self):
        files = {"items.csv": self._items.values()}
        files |= {f"daily/{day}.csv": rows.values() for day, rows in self._daily.items()}
        files |= {f"logs/{name}": lines for name, lines in self._logs.items()}
        texts = {name: as_csv(rows) for name, rows in files.items()}
        for name in self._written.keys() - texts.keys():
            (self._project.path / "in" / name).unlink()
        for name, text in texts.items() - self._written.items():
            self._project.write(
                f"in/{name}", gzip.compress(text.encode(), mtime=0) if ".gz" in name else text
            )
        self._written = texts
        tables = {
            "items": self._items.values(),
            "daily": [one for rows in self._daily.values() for one in rows.values()],
            "events": [one for rows in self._events.values() for one in rows],
        }
        columns = ", ".join(f"{name} {type_}" for name, type_ in COLUMNS.items())
        with duckdb.connect(self._project.path / "source.duckdb") as db:
            db.begin()
            for name, rows in tables.items():
                values = ", ".join(str(tuple(map(str, one))) for one in rows)
                db.execute(f"create or replace table {name} ({columns}); insert into {name} values {values}")
            db.commit()
