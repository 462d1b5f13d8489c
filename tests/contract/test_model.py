"""Random histories of a pipeline: every run gives the right tables, or stops and names a fix that does.

A failure prints its history. To try more seeds, set MODEL_SEEDS to a range such as 100-200.
"""

import os
import random

import pytest

from tests.contract.model import LOADS, Model
from tests.stores.matrix import make_target, on

_FIRST, _LAST = map(int, os.environ.get("MODEL_SEEDS", "0-3").split("-"))
_LOADS_A_PIPELINE, _EVENTS = 4, 16
_WEIGHTS = {
    Model.run: 10,
    Model.kill: 2,
    Model.race: 2,
    Model.edit: 2,
    Model.rename: 2,
    Model.back_up: 1,
    Model.restore_table: 1,
    Model.restore_database: 1,
    Model.lose_lake: 1,
    Model.damage_lake: 1,
    Model.lose_ledger: 0.5,
}


@pytest.mark.parametrize("seed", range(_FIRST, _LAST + 1))
@pytest.mark.parametrize("store", on("duckdb", "postgres"))
def test_every_run_gives_the_right_tables_or_names_a_fix(request, project, store, seed):
    target, chance = make_target(request, store), random.Random(f"{store} {seed}")
    project.connection("target", target.conn)
    # Any four seeds in a row cover every load.
    tables = random.Random(f"{store} {seed // 4}").sample(list(LOADS), len(LOADS)) * 2
    model = Model(project, target, chance, tables[seed % 4 * _LOADS_A_PIPELINE :][:_LOADS_A_PIPELINE])
    events = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=_EVENTS)
    for event in [Model.run, Model.back_up, *events, Model.run]:
        print(event.__name__)
        event(model)
