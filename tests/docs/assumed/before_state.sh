# A pipeline that has run twice, and whose table has lost a row that it keeps.
cat > dags/page.py <<'END'
from headrace import Pipeline

p = Pipeline("shop")
p.table("orders", "duckdb:///shop.duckdb", "orders", cursor="id", deletes="keep")
p.load("orders", mode="upsert", key="id")
END
python -c 'import duckdb; duckdb.connect("shop.duckdb").sql("create table orders as select range as id from range(120)")'
headrace run shop
python -c 'import duckdb; duckdb.connect("shop.duckdb").sql("delete from orders where id = 60")'
headrace run shop
