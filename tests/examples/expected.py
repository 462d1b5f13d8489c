"""What the examples must give, worked out without Headrace or SQL."""

import csv
from collections import Counter
from datetime import datetime, timedelta
from random import Random

from tests.project import real_input

EVENT_COLUMNS = ("createTime", "eventId", "actionValue1", "actionValue5", "actionValue6")
BET_TABLES = {
    "sport_transaction_result": ("event_date", "sport_code", "sum_of_success", "sum_of_fail"),
    "sport_transaction_error": ("event_date", "sport_code", "error_code", "sum_of_error"),
    "transaction_success_rate": ("event_date", "sum_of_success", "sum_of_fail", "success_rate"),
    "transaction_error_count": ("event_date", "error_code", "sum_of_error", "error_rate"),
}


def county_files():
    return [real_input(f"county_cases/datelazi_{name}.json") for name in ("2020-04", "2020-11", "2021-10-10")]


def county_diffs(file):
    with file.with_name(f"{file.stem}_expected_diffs.csv").open() as text:
        return by_day(csv.DictReader(text))


def by_day(records):
    folded = ({name.lower(): value for name, value in row.items() if name != "_id"} for row in records)
    return {str(row.pop("datefor"))[:10]: {name: int(value) for name, value in row.items()} for row in folded}


def bet_events(count=1500):
    random, midnight = Random(7), datetime(2025, 3, 1, 16)
    edges = [midnight - timedelta(microseconds=1), midnight, midnight + timedelta(days=1)]
    events = [
        (
            random.choice([*edges, midnight + timedelta(seconds=random.randrange(-200_000, 200_000))]),
            random.choice([200004, 200005, 200009, 200010, 200079, 200080, 200082, 200083]),
            random.choice(["00001", "00002", "1"]),
            random.choice(["true", "true", "false", "false", "TRUE", "", None]),
            random.choice(["1001", "01001", "null", "余额不足", None]),
        )
        for _ in range(count)
    ]
    return [*events, (midnight + timedelta(days=9), 200005, "00001", "unknown", None)]


def bet_tables(events):
    kept = [
        ((at + timedelta(hours=8)).date(), sport, outcome, code)
        for at, event, sport, outcome, code in events
        if 200005 <= event <= 200009 or 200080 <= event <= 200082
    ]
    by_sport = Counter((day, sport, outcome) for day, sport, outcome, _ in kept)
    daily = Counter((day, outcome) for day, _, outcome, _ in kept)
    errors = [
        (day, sport, code) for day, sport, outcome, code in kept if outcome == "false" and code is not None
    ]
    errors_a_day = Counter(day for day, _, _ in errors)
    tables = (
        {
            (day, sport, by_sport[day, sport, "true"], by_sport[day, sport, "false"])
            for day, sport, _ in by_sport
        },
        {(*key, count) for key, count in Counter(errors).items()},
        {
            (day, good := daily[day, "true"], bad := daily[day, "false"], good / (good + bad) if good else 0)
            for day, _ in daily
        },
        {
            (day, code, n, n / errors_a_day[day])
            for (day, code), n in Counter((d, c) for d, _, c in errors).items()
        },
    )
    return dict(zip(BET_TABLES, map(sorted, tables), strict=True))
