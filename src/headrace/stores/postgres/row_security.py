"""Finds the row-level security policies that apply to what a transaction has read."""

from collections import defaultdict

from headrace.model.digest import digest
from headrace.stores.postgres.session import Session

# A transaction keeps a lock on each table that it has read, also through a view or a function, and the lock
# keeps the table's policies from changing. A view reads with its owner's rights, unless it is security_invoker.
# A partition that is read through its parent is subject to the parent's policies only.
_POLICIES = """
WITH opened AS (
  SELECT relation AS oid FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'
), readers AS (
  SELECT oid, current_user AS reader FROM opened
  UNION
  SELECT d.refobjid, pg_get_userbyid(v.relowner)
  FROM opened JOIN pg_catalog.pg_class v USING (oid)
  JOIN pg_catalog.pg_rewrite r ON r.ev_class = v.oid
  JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid
  WHERE v.relkind = 'v' AND d.refclassid = 'pg_catalog.pg_class'::regclass AND NOT EXISTS (
    SELECT FROM pg_options_to_table(v.reloptions)
    WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
)
SELECT DISTINCT n.nspname || '.' || c.relname, p.polpermissive, pg_get_expr(p.polqual, p.polrelid)
FROM readers JOIN pg_catalog.pg_class c USING (oid)
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_roles u ON u.rolname = reader
LEFT JOIN pg_catalog.pg_policy p ON p.polrelid = c.oid AND p.polcmd IN ('r', '*') AND EXISTS (
  SELECT FROM unnest(p.polroles) AS role WHERE CASE role WHEN 0 THEN TRUE ELSE pg_has_role(u.oid, role, 'USAGE') END)
WHERE c.relrowsecurity AND NOT u.rolsuper AND NOT u.rolbypassrls
  AND (c.relforcerowsecurity OR NOT pg_has_role(u.oid, c.relowner, 'USAGE'))
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid AND inhparent IN (SELECT oid FROM opened))
ORDER BY 1, 2, 3"""


def applied_policies(session: Session) -> dict[str, str]:
    policies = defaultdict(list)
    for table, *policy in session.run(_POLICIES):
        policies[table].append(policy)
    return {table: digest(found) for table, found in policies.items()}
