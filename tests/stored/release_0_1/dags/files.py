from headrace import Pipeline

logs = Pipeline("logs")
logs.file("lines", "logs/*.csv")
logs.sql("errors", "select n, level from lines where level in ('error', 'fatal')")
logs.load("errors", mode="append")
logs.load("lines", mode="append")

checked = Pipeline("checked")
checked.file("payments", "payments/*.csv", on_fail="reject", max_rejected=1)
checked.check("payments", holds={"positive": "amount > 0"}, on_fail="reject", max_rejected=2)
checked.load("payments", mode="append")
checked.load("payments", table="payments_by_key", name="load_by_key", mode="replace", key="id")

kept = Pipeline("kept")
kept.file("drops", "drops/*.csv", deletes="keep")
kept.load("drops", mode="replace")

cached = Pipeline("cached")
cached.file("rates", "http://shop.invalid/rates.csv")
cached.sql("doubled", "select id, rate * 2 as rate from rates")
cached.load("doubled", mode="replace", key="id")

copies = Pipeline("copies")
copies.copy(
    "copy_letters", "letters/*.txt", to=["sent/plain", {"url": "sent/named", "rename": "x_{{ name }}"}]
)
copies.copy("copy_outbox", "outbox/*.txt", to="sent/moved", move=True)

killed = Pipeline("killed")
killed.copy("copy_bills", "bills/*.txt", to="sent/bills", rename=lambda path: path)
