"""A pipeline with several loads, and what each of their tables may hold after all that has happened to it."""

import re
import shutil
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import count

from headrace import Pipeline
from headrace.runtime.backfill import Backfill
from tests.contract.driving import before_first_commit, clock_off_by, killed_at, run_tasks, run_whole
from tests.contract.rebuild import COLUMNS, Read, first_by_id, last_by, newest, versions
from tests.contract.sources import DAYS, Sources

LEDGER = "_headrace_ledger"
_ITEMS, _DAILY = ["items", "items table"], ["daily", "daily table"]
# Each load's table: its options, what it should hold, and the sources that it may read.
LOADS = {
    "replaced": ({"mode": "replace"}, newest, _ITEMS),
    "replaced_by_key": ({"mode": "replace", "key": "id"}, newest, _ITEMS),
    "scoped": ({"mode": "replace", "scope": "grp"}, last_by("grp"), _ITEMS),
    "upserted": ({"mode": "upsert", "key": "id"}, last_by("id"), _ITEMS),
    "appended_by_key": ({"mode": "append", "key": "id"}, first_by_id, _ITEMS),
    "versions": ({"mode": "history", "key": "id"}, versions, _ITEMS),
    "appended_by_file": ({"mode": "append"}, first_by_id, ["logs"]),
    "appended_by_window": ({"mode": "append"}, first_by_id, ["events table"]),
    "daily_newest": ({"mode": "replace"}, newest, ["daily"]),
    "daily_replaced": ({"mode": "replace", "window": "day"}, last_by("day"), _DAILY),
    "daily_scoped": ({"mode": "replace", "scope": "grp"}, last_by("grp"), _DAILY),
    "daily_upserted": ({"mode": "upsert", "key": "id"}, last_by("id"), _DAILY),
    "daily_latest": ({"mode": "upsert", "key": "id", "latest": "day"}, last_by("id"), _DAILY),
    "daily_appended": ({"mode": "append", "key": "id"}, first_by_id, _DAILY),
}
_ORDERED_BY_LEDGER = {"daily_newest", "daily_scoped", "daily_upserted", "daily_appended"}
"""Nothing in these tables says which window a row is from."""


@dataclass
class Name:
    now: str
    renamed_from: list[str] = field(default_factory=list)

    def change(self, new, is_declared):
        self.renamed_from += [self.now] * is_declared
        self.now = new


class Load:
    def __init__(self, table, chance):
        self.table, (self.options, self.rebuild, sources) = table, LOADS[table]
        self.source, self.step = chance.choice(sources), Name(f"{table}_rows")
        self.source_step = Name(f"{table}_source")
        self.factor, self.hidden_id, self.alias = 1, 0, "s"
        self.histories = {()}
        """Each is a series of reads that may have made the table. A kill or a race can leave several."""

    @property
    def is_windowed(self):
        return self.source.startswith(("daily", "events"))

    @property
    def is_keyless_append(self):
        return self.options == {"mode": "append"}

    def declare_rows(self, p):
        source = self.source_step.now
        condition = Sources.declare(p, self.source, source, renamed_from=self.source_step.renamed_from)
        query = f"select id, grp, day, v * {self.factor} as v from {source} {self.alias}"
        query += f" where {condition} and id <> {self.hidden_id}"
        p.sql(self.step.now, query, renamed_from=self.step.renamed_from)

    def read(self, day, rows):
        own = (one._replace(v=one.v * self.factor) for one in rows[self.source] if one.id != self.hidden_id)
        return Read(day if self.is_windowed else date.min, tuple(own))

    def after(self, *reads):
        return {(*history, *reads) for history in self.histories}

    def windows_after(self, day):
        """Return the later windows whose rows are in their right place, by the history that has most."""
        return max(({read.window for read in one if read.window > day} for one in self.histories), key=len)

    def moved_back(self, day=date.min, to=date.min):
        """Return the histories as if the windows after `day` had been runs of `to`: their order is forgotten."""
        ordered = (sorted(history, key=lambda read: read.window) for history in self.histories)
        return {
            tuple(Read(to if window > day else window, rows) for window, rows in history)
            for history in ordered
        }

    def narrow(self, histories, held):
        """Keep those of the histories that give what the table holds. There must be one."""
        self.histories = {one for one in histories if sorted(self.rebuild(one)) == held}
        if not self.histories:
            right = sorted(self.rebuild(max(histories, key=len)))
            extra, lacking = (
                [one for one in a if a.count(one) > b.count(one)] for a, b in ((held, right), (right, held))
            )
            raise AssertionError(f"{self.table} (from {self.source}) has {extra} and lacks {lacking}")


class Model:
    """Each public method is something that happens. Every run is checked, and every fix that it names is followed."""

    def __init__(self, project, target, chance, tables):
        self._project, self._target, self._chance = project, target, chance
        self._sources, self._pipeline_name, self._serial = Sources(project, chance), Name("job"), count()
        self._loads = {table: Load(table, chance) for table in tables}
        self._together = tables[-2:] if chance.random() < 0.3 else []
        self._days, self._backup = set(), None
        # Without its receipts, a keyless append knows its rows only by their values. So it meets one or the other.
        self._loses_receipts = chance.random() < 0.7
        print({table: load.source for table, load in self._loads.items()}, "together:", self._together)

    # Runs

    def run(self):
        day = self._chance.choice(DAYS)
        if self._chance.random() < 0.7:
            self._change(day)
        with clock_off_by(self._chance.choice([0] * 8 + [200, -200, 86_400, -86_400])):
            errors = self._checked_run(day)
        self._follow_fixes(day, errors)

    def kill(self):
        self._change(day := self._chance.choice(DAYS))
        rows, before = self._sources.rows(day), self._tables()
        with killed_at(self._chance.randrange(3 * len(self._loads))):
            self._start(day)
        held = self._tables()
        committed = self._together if any(held[table] != before[table] for table in self._together) else []
        for table, load in self._loads.items():
            done = load.after(load.read(day, rows))
            load.narrow(done if table in committed else done | load.histories, held[table])

    def race(self):
        """Start a run, and let another start and finish before it commits anything."""
        day, other_day = self._chance.choice(DAYS), self._chance.choice(DAYS)
        other_day = self._chance.choice([day, other_day])
        self._change(day)
        early, before = (
            self._sources.rows(day),
            {table: load.histories for table, load in self._loads.items()},
        )

        def overtake():
            self._change(other_day)
            return self._checked_run(other_day)

        with before_first_commit(overtake) as overtaken:
            results = self._start(day)
        late, held = self._sources.rows(day), self._tables()
        for table, load in self._loads.items():
            old, new = load.read(day, early), load.read(day, late)
            if results[table].status in ("failed", "blocked"):
                histories = load.histories
            elif not overtaken or table in overtaken[0] or (load.is_windowed and day != other_day):
                histories = load.after(old) | load.after(new)
            else:  # The slow run counts as the earlier one, or not at all. In an append, the first to commit stays.
                histories = load.histories | {(*one, old, new) for one in before[table]}
                histories |= load.after(old) if load.options["mode"] == "append" else set()
            load.narrow(histories, held[table])
        self._run_to_the_end(day)

    # Edits

    def edit(self):
        load = self._chance.choice(list(self._loads.values()))
        load.alias = f"s{next(self._serial)}"
        if not load.is_keyless_append:
            load.factor, load.hidden_id = self._chance.choice([1, 10]), self._chance.choice([0, 1, 2])
        elif load.source == "logs" and not self._loses_receipts:
            load.factor += 1
        print("  ", load.table, "factor", load.factor, "hides", load.hidden_id)

    def rename(self):
        load = self._chance.choice(list(self._loads.values()))
        name = self._chance.choice([self._pipeline_name, self._pipeline_name, load.step, load.source_step])
        name.change(f"{name.now.rstrip('0123456789')}{next(self._serial)}", self._chance.random() < 0.5)
        print("  ", name)

    # Losses

    def lose_lake(self):
        shutil.rmtree(self._project.lake, ignore_errors=True)

    def damage_lake(self):
        """Cut some of the lake's files short, or remove them."""
        for path in sorted(path for path in self._project.lake.rglob("*") if path.is_file()):
            if (luck := self._chance.random()) < 0.1:
                path.unlink()
            elif luck < 0.3:
                path.write_bytes(path.read_bytes()[: self._chance.choice([0, 40])])

    def lose_ledger(self):
        if self._loses_receipts:
            self._target.sql(f"drop table if exists {LEDGER}")
            for table in _ORDERED_BY_LEDGER.intersection(self._loads):
                self._loads[table].histories = self._loads[table].moved_back()

    def back_up(self):
        self._backup = {table: load.histories for table, load in self._loads.items()}
        tables, present = [*self._loads, LEDGER], self._target.tables()
        statements = [f"drop table if exists backup_{one}" for one in tables]
        statements += [
            f"create table backup_{one} as select * from {one}" for one in tables if one in present
        ]
        self._target.sql("; ".join(statements))

    def restore_database(self):
        if self._backup:
            self._restore([*self._loads, LEDGER])

    def restore_table(self):
        """Restore one table without the ledger, and run every window again."""
        if not self._backup or not self._loses_receipts:
            return
        load = self._chance.choice(list(self._loads.values()))
        print("  ", load.table)
        self._restore([load.table])
        if load.table in _ORDERED_BY_LEDGER:  # The ledger would give its keys to windows that it has lost.
            self._empty(load)
        days = self._chance.sample(sorted(self._days), len(self._days) if load.is_windowed else 1)
        # Without --full, an upsert that repeats an earlier window only adds keys.
        self._backfill(days, full="latest" in load.options)

    def _empty(self, load):
        if load.table in self._target.tables():
            self._target.sql(f"delete from {load.table}")
        load.histories = {()}

    def _restore(self, tables):
        present = self._target.tables()
        for table in set(tables).intersection(present):
            self._target.sql(
                f"delete from {table}; insert into {table} select * from backup_{table}"
                if f"backup_{table}" in present
                else f"drop table {table}"
            )
        for table in set(tables).intersection(self._loads):
            self._loads[table].histories = self._backup[table]
        if LEDGER in tables and LEDGER not in present and f"backup_{LEDGER}" in present:
            for table in _ORDERED_BY_LEDGER.intersection(self._loads):
                self._loads[table].histories = self._loads[table].moved_back()

    # Running and checking

    def _change(self, day):
        print("   change", day, self._sources.change(day))

    def _pipeline(self):
        p = Pipeline(self._pipeline_name.now, "@daily", renamed_from=self._pipeline_name.renamed_from)
        for load in self._loads.values():
            load.declare_rows(p)
        alone = [table for table in self._loads if table not in self._together]
        for tables, block in ((alone, nullcontext), (self._together, p.transaction)):
            with block() if tables else nullcontext():
                for load in map(self._loads.get, tables):
                    p.load(load.step.now, "target", load.table, name=load.table, **load.options)
        return p

    def _start(self, day, **flags):
        way = self._chance.choice([run_whole, run_whole, run_tasks])
        print("  ", way.__name__, day, flags)
        self._days.add(day)
        results = way(self._pipeline(), day, **flags)
        print("     ", {table: results[table].status for table in self._loads})
        assert not [one.error for name, one in results.items() if one.error and name not in self._loads]
        return results

    def _tables(self):
        present, held = self._target.tables(), {table: [] for table in self._loads}
        columns, is_open = ", ".join(COLUMNS), {"versions": "valid_to is null"}
        queries = [
            f"select '{table}' as t, {columns}, {is_open.get(table, 'true')} as is_open from {table}"
            for table in self._loads
            if table in present
        ]
        for table, *values in sorted(self._target.sql(" union all ".join(queries)) if queries else ()):
            held[table].append(tuple(values if table == "versions" else values[:-1]))
        return held

    def _checked_run(self, day, **flags):
        """Run once, and check that each load gave the right table or changed nothing. Return the errors by table."""
        results, rows, held = self._start(day, **flags), self._sources.rows(day), self._tables()
        errors = {
            table: results[table].error
            for table in self._loads
            if results[table].status in ("failed", "blocked")
        }
        for table, load in self._loads.items():
            read = load.read(day, rows)
            histories = load.histories if table in errors else load.after(read)
            if flags.get("full") and table in _ORDERED_BY_LEDGER and table not in errors:
                earlier = [date.min, *(one for one in DAYS if one <= day)]
                histories |= {(*one, read) for to in earlier for one in load.moved_back(day, to)}
            load.narrow(histories, held[table])
        return errors

    def _run_to_the_end(self, day, **flags):
        self._follow_fixes(day, self._checked_run(day, **flags))

    def _follow_fixes(self, day, errors):
        """Do what the errors say, one at a time, until the run succeeds. No fix may be needed twice."""
        followed = []
        while errors:
            stops = [(table, error) for table, error in errors.items() if error]
            table, error = min(stops, key=lambda stop: "renamed_from=" not in stop[1].fix)
            print("      stopped:", error)
            assert (table, error.fix) not in followed, f"The fix did not work: {error}"
            followed.append((table, error.fix))
            flags = self._follow(self._loads[table], error.fix, day)
            errors = self._checked_run(day, **flags)

    def _follow(self, load, fix, day):
        """Take the first of a fix's choices that is true of what happened. Return the flags for the next run."""
        if renames := re.findall(r'renamed_from="(\w+)" to the (Pipeline|step)', fix):
            for old, what in renames:
                (self._pipeline_name if what == "Pipeline" else load.step).renamed_from.append(old)
        elif "--again --full" in fix:
            self._backfill(DAYS, full=True)
        elif "load the windows again in order" in fix:
            later = load.windows_after(day)
            self._run_to_the_end(day, full=True)
            due = Backfill(self._pipeline().spec, day, DAYS[-1] + timedelta(days=1)).due
            self._backfill(window.start.date() for window in due)
            assert load.windows_after(day) >= later, "The backfill left a later window out."
        elif "Empty the table and backfill it in order" in fix:
            self._empty(load)
            self._backfill(sorted(self._days))
        elif "--full" in fix:
            return {"full": True}
        elif "--takeover" in fix:
            return {"takeover": True}
        else:
            assert fix == "Run again.", f"No fix is named: {fix}"
        return {}

    def _backfill(self, days, **flags):
        for day in days:
            self._run_to_the_end(day, **flags)
