"""Says what a query reads and what kind of query it is.

The tokens answer where they leave no doubt, so that parsing a DAG or a run with nothing new seldom imports DuckDB.
A word that may be either a name or syntax is settled by DuckDB's syntax tree.
"""

from functools import cached_property
from itertools import pairwise

from headrace.model.sql_tables import RESHAPES, STARTS_QUERY, table_references
from headrace.model.sql_tokens import significant_tokens, word_set
from headrace.model.sql_tree import Node, called, nodes, syntax_tree

# A test compares these lists with DuckDB's own catalogue.
FLOAT_SUMS = word_set(
    "sum avg mean fsum favg kahan_sum sumkahan product geomean geometric_mean weighted_avg wavg corr covar_pop "
    "covar_samp entropy kurtosis kurtosis_pop sem skewness stddev stddev_pop stddev_samp var_pop var_samp "
    "variance regr_avgx regr_avgy regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy"
)
AGGREGATES = FLOAT_SUMS | word_set(
    "any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null argmax argmin "
    "arg_max_nulls_last arg_min arg_min_null arg_min_nulls_last array_agg bit_and bit_or bit_xor bitstring_agg "
    "bool_and bool_or combine_aggr count count_if count_star countif decimal_average first group_concat "
    "histogram histogram_exact json_group_array json_group_object json_group_structure last list listagg lttb "
    "mad max max_by median min min_by mode quantile quantile_cont quantile_disc regr_count reservoir_quantile "
    "string_agg sum_no_overflow variant_group_array variant_group_object"
)
VOLATILE_FUNCTIONS = word_set(
    "age ago current_localtime current_localtimestamp gen_random_uuid get_current_time get_current_timestamp "
    "now random today transaction_timestamp uuid uuidv4 uuidv7"
)
CLOCK_NAMES = word_set("current_date current_time current_timestamp localtime localtimestamp")
_SAMPLING = word_set("sample tablesample")
# These cannot be names unless they are quoted or follow a dot or AS.
_RESERVED_ACROSS_ROWS = word_set(
    "group having qualify limit offset fetch join union intersect pivot pivot_wider summarize describe"
)
_MAYBE_ACROSS_ROWS = _SAMPLING | word_set("distinct except over with")


class SqlFacts:
    """Describes one query in DuckDB's dialect."""

    def __init__(self, sql: str) -> None:
        self.sql = sql
        found = significant_tokens(sql)
        pairs = list(pairwise(found))
        self._references = table_references(found)
        self._words = {token.word for token in found}
        self._calls = {before.identifier.lower() for before, token in pairs if token.word == "("}
        star = any(
            token.word == "*" and before.word in ("select", "distinct", "all", ",", ".")
            for before, token in pairs
        )
        self.tables = tuple(dict.fromkeys(self._references.names))
        self.identifiers = frozenset(token.identifier.lower() for token in found)
        """Holds every name in the query, in lower case."""
        self.all_columns = (
            star or "select" not in self._words or "columns" in self._calls or bool(self._words & RESHAPES)
        )
        """Says whether it may read columns that it does not name."""
        self.sums = bool(self._calls & FLOAT_SUMS)
        """Says whether it may add up floats."""
        self.is_query = (
            bool(found)
            and found[0].word in STARTS_QUERY | {"("}
            and not any(before.word == ";" != token.word for before, token in pairs)
        )
        """Says whether it is one statement, and one that reads."""

    @cached_property
    def volatile(self) -> bool:
        """Say whether the same inputs may give other rows."""
        if self._references.reads_outside:
            return True
        if not (self.may_call_volatile or self._words & _SAMPLING):
            return False
        tree = syntax_tree(self.sql)
        return not tree or any(is_volatile(node) or node.get("sample") for node in nodes(tree))

    @property
    def may_call_volatile(self) -> bool:
        """Say whether the query has a word that could read the clock or give a random value."""
        return bool(self._calls & VOLATILE_FUNCTIONS or self.identifiers & CLOCK_NAMES)

    @cached_property
    def row_wise(self) -> bool:
        """Say whether it only selects from and filters one table, so each part of the input can be run alone."""
        names, is_nested, reads_outside = self._references
        if len(names) != 1 or reads_outside or self._words & _RESERVED_ACROSS_ROWS:
            return False
        if not (is_nested or self._calls & AGGREGATES or self._words & _MAYBE_ACROSS_ROWS):
            return True
        tree = syntax_tree(self.sql)
        return tree is not None and is_row_wise(tree)


class SparkSqlFacts(SqlFacts):
    """Describes a query in Spark's dialect. Spark's functions are not known here, so it may do anything."""

    volatile = True
    row_wise = False


def is_volatile(node: Node) -> bool:
    """Say whether one node of a syntax tree reads the clock or gives a random value."""
    if node.get("class") == "COLUMN_REF":
        # DuckDB reads the clock for such a name unless the input has that column, which is not known here.
        return ".".join(node["column_names"]).lower() in CLOCK_NAMES
    if called(node) == "age":  # With two arguments, it does not count from today.
        return len(node["arguments"]) < 2
    return called(node) in VOLATILE_FUNCTIONS | CLOCK_NAMES


def is_row_wise(tree: Node) -> bool:
    """Say whether each row of a query over one table comes from one row of that table."""
    return _selects_from_table(tree) and not any(map(_works_across_rows, nodes(tree)))


def _selects_from_table(node: Node) -> bool:
    """Say whether a table is reached through FROM clauses alone, and not inside an expression."""
    match node["type"]:
        case "SELECT_NODE":
            return _selects_from_table(node["from_table"])
        case "SUBQUERY":
            return _selects_from_table(node["subquery"]["node"])
        case "PIVOT":
            return bool(node["unpivot_names"]) and _selects_from_table(node["source"])
        case "JOIN":  # A comma before unnest(), range() or VALUES.
            return node["is_implicit"] and any(_selects_from_table(node[side]) for side in ("left", "right"))
    return bool(node["type"] == "BASE_TABLE")


def _works_across_rows(node: Node) -> bool:
    return bool(
        called(node) in AGGREGATES
        or node.get("class") == "WINDOW"
        or node.get("type") == "SET_OPERATION_NODE"
        or node.get("aggregate_handling") == "FORCE_AGGREGATES"
        or node.get("cte_map", {}).get("map")
        or any(node.get(clause) for clause in ("sample", "group_sets", "having", "qualify"))
        or any(modifier["type"] != "ORDER_MODIFIER" for modifier in node.get("modifiers", ()))
    )
