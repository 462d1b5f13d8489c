from headrace import Pipeline

p = Pipeline("tasks")
p.table("queue", "duckdb:///source.duckdb", "queue")
p.load("queue", table="queue_first", name="load_first", mode="append")
p.sql("tenfold", "select n * 10 as n from queue")
p.load("tenfold", table="queue_second", name="load_second", mode="append")
dag = p.airflow_dag()
