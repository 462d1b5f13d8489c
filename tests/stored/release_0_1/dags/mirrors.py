from datetime import timedelta

from headrace import Pipeline

SOURCE = "duckdb:///source.duckdb"

tables = Pipeline("tables")
tables.table("orders", SOURCE, "orders", cursor="changed")
tables.load("orders", mode="replace", key="id")
tables.table("kept_orders", SOURCE, "orders", cursor="changed", deletes="keep")
tables.load("kept_orders", mode="replace", key="id")
tables.table("unmirrored", SOURCE, "orders", cursor="changed", mirror=False)
tables.load("unmirrored", mode="upsert", key="id")
tables.tables(SOURCE, "crm.*", schema="raw", name="load_crm")

# No run is ever due to read everything, so the tests do the same on any date.
NEVER = timedelta(days=36_500)
CHANGES = {"params": {"since": "$cursor"}, "cursor": "changed", "key": "id", "verify": NEVER}

api = Pipeline("api")
api.api("tickets", "http://shop.invalid/tickets", **CHANGES)
api.load("tickets", mode="replace", key="id")
api.api("notes", "http://shop.invalid/tickets/{id}/notes", each="tickets", verify=NEVER)
api.load("notes", mode="replace")
api.api("kept_tickets", "http://shop.invalid/tickets", deletes="keep", **CHANGES)
api.load("kept_tickets", mode="replace", key="id")
