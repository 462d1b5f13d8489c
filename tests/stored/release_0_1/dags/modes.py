from headrace import Pipeline

whole = Pipeline("whole")
whole.file("items", "items/*.csv")
whole.load("items", table="replaced_by_key", name="load_by_key", mode="replace", key="id")
whole.load("items", table="replaced", name="load_keyless", mode="replace")
whole.load("items", table="scoped", name="load_scoped", mode="replace", scope="shop")
whole.load("items", table="upserted", name="load_upserted", mode="upsert", key="id", latest="price")
whole.load("items", table="appended", name="load_appended", mode="append", key="id")
whole.load("items", table="versions", name="load_versions", mode="history", key="id")
whole.export("items", "out/items.csv", name="export_file")
whole.export("items", "out/shops/items.csv", name="export_shops", partition_by="shop")


@whole.python
def ids(items):
    return items.select(["id"])


whole.load("ids", mode="replace", key="id")
report = whole.report("report_items", "Items", mail="items@example.com", url="out/items.html")
report.number("items", "sum(price)", title="Total").attach("items", "items.csv")

daily = Pipeline("daily", "@daily", timezone="Europe/Berlin")
daily.file("sales", "sales/{{ ds }}.csv")
daily.load("sales", table="sales_by_window", name="load_window", mode="replace", window="day")
daily.load("sales", table="sales_by_scope", name="load_scope", mode="replace", scope="day")
daily.load("sales", table="sales_upserted", name="load_upserted", mode="upsert", key="id")
daily.load("sales", table="sales_appended", name="load_appended", mode="append", key="id")
daily.load("sales", table="sales_by_file", name="load_by_file", mode="append")
daily.export("sales", "out/sales-{{ ds }}.csv", name="export_file")
daily.export("sales", "out/days/sales.csv", name="export_days", partition_by="day")
daily.table("visits", "duckdb:///source.duckdb", "visits", where="day >= $start and day < $end")
daily.load("visits", mode="append")
report = daily.report("report_sales", "Sales", mail="sales@example.com")
report.number("sales", "sum(amount)", title="Total")

each_run = Pipeline("each_run")
each_run.table("stock", "duckdb:///source.duckdb", "stock")
each_run.load("stock", mode="append")
