"""What a query reads and what kind of query it is, told from its tokens."""

from dataclasses import dataclass, field
from itertools import pairwise

from headrace.model.sql_tokens import Token, tokens


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A test compares these lists with DuckDB's own catalogue.
FLOAT_SUMS = _words(
    "sum avg mean fsum favg kahan_sum sumkahan product geomean geometric_mean weighted_avg wavg corr covar_pop "
    "covar_samp entropy kurtosis kurtosis_pop sem skewness stddev stddev_pop stddev_samp var_pop var_samp "
    "variance regr_avgx regr_avgy regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy"
)
AGGREGATES = FLOAT_SUMS | _words(
    "any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null argmax argmin "
    "arg_max_nulls_last arg_min arg_min_null arg_min_nulls_last array_agg bit_and bit_or bit_xor bitstring_agg "
    "bool_and bool_or combine_aggr count count_if count_star countif decimal_average first group_concat "
    "histogram histogram_exact json_group_array json_group_object json_group_structure last list listagg lttb "
    "mad max max_by median min min_by mode quantile quantile_cont quantile_disc regr_count reservoir_quantile "
    "string_agg sum_no_overflow variant_group_array variant_group_object"
)
VOLATILE_FUNCTIONS = _words(
    "age ago current_localtime current_localtimestamp gen_random_uuid get_current_time get_current_timestamp "
    "now random today transaction_timestamp uuid uuidv4 uuidv7"
)
VOLATILE_WORDS = _words(
    "current_date current_time current_timestamp localtime localtimestamp sample tablesample"
)
_PURE_TABLE_FUNCTIONS = _words("generate_series json_each json_tree range repeat unnest")
_RESHAPES = _words("pivot unpivot pivot_wider pivot_longer summarize describe")
_SET_OPERATIONS = _words("union intersect except")
_CLAUSES = _SET_OPERATIONS | _words("select where group having order limit offset qualify window values")
_ACROSS_ROWS = (
    _RESHAPES - {"unpivot"} | _SET_OPERATIONS | _words("group having over limit offset fetch qualify")
)
_STARTS_QUERY = _RESHAPES | _words("select from with values table")
_FROM_IS_AN_ARGUMENT = _words("extract trim substring overlay")
_NOTHING = Token("", "")


@dataclass(frozen=True)
class SqlFacts:
    tables: tuple[str, ...]
    identifiers: frozenset[str]
    """Every name in the query, in lower case."""
    all_columns: bool
    """It may read columns that it does not name."""
    volatile: bool
    """The same inputs may give other rows."""
    row_wise: bool
    """It only selects and filters one table, so each part of the input can be run alone."""
    sums: bool
    is_query: bool
    """It is one statement, and one that reads."""


@dataclass
class _Scope:
    """What is known inside one pair of brackets."""

    opened_by: str = ""
    at_start: bool = True
    in_from: bool = False
    in_with: bool = False
    recursive: bool = False
    defining: str = ""
    defined: set[str] = field(default_factory=set)


def sql_facts(sql: str) -> SqlFacts:
    found = [token for token in tokens(sql) if token.kind != "space"]
    pairs = list(pairwise([_NOTHING, *found]))
    words = {token.word for before, token in pairs if before.word != "."}
    calls = {before.identifier.lower() for before, token in pairs if token.word == "("}
    tables, reads_outside = _tables(found)
    star = any(
        token.word == "*" and before.word in ("select", "distinct", "all", ",", ".")
        for before, token in pairs
    )
    distinct = any(before.word == "select" and token.word == "distinct" for before, token in pairs)
    return SqlFacts(
        tables=tuple(dict.fromkeys(tables)),
        identifiers=frozenset(token.identifier.lower() for token in found),
        all_columns=star or "select" not in words or "columns" in calls or bool(words & _RESHAPES),
        volatile=reads_outside or bool(calls & VOLATILE_FUNCTIONS or words & VOLATILE_WORDS),
        row_wise=len(tables) == 1
        and not (reads_outside or distinct or calls & AGGREGATES or words & _ACROSS_ROWS)
        and not words & {"join", "with", "sample", "tablesample", "exists"}
        and sum(token.word == "select" for token in found) <= 1,
        sums=bool(calls & FLOAT_SUMS),
        is_query=bool(found)
        and found[0].word in _STARTS_QUERY | {"("}
        and not any(before.word == ";" != token.word for before, token in pairs),
    )


def _tables(found: list[Token]) -> tuple[list[str], bool]:
    """The names that stand where a table does, and whether the query also reads files or the system."""
    tables, reads_outside, expecting = [], False, False
    scopes = [_Scope()]
    padded = [_NOTHING, _NOTHING, *found, _NOTHING, _NOTHING]
    for index, token in enumerate(found, 2):
        scope, word = scopes[-1], token.word
        before, after = padded[index - 1].word, padded[index + 1].word
        if word in ("(", "[", "{"):
            scope.at_start = scope.in_with
            scopes.append(_Scope(opened_by=before, in_from=expecting))
        elif word in (")", "]", "}"):
            scopes, expecting = scopes[:-1] or scopes, False
        elif scope.in_with and _in_with_clause(scope, token, before):
            pass
        elif expecting and word not in _STARTS_QUERY:
            if expecting := word in ("lateral", ":") or after == ":":
                continue
            scope.at_start = False
            name = token.identifier + (f".{padded[index + 2].identifier}" if after == "." else "")
            if after == "(" or not name:
                reads_outside |= word not in _PURE_TABLE_FUNCTIONS
            elif not any(name.lower() in outer.defined for outer in scopes):
                tables.append(name)
        elif before not in (".", "as") or word in (",", "from"):
            expecting = _starts_table(scope, word, before, padded[index - 2].word)
    return tables, reads_outside


def _in_with_clause(scope: _Scope, token: Token, before: str) -> bool:
    """Notes the names that WITH defines. One hides a step only after its own definition."""
    if token.word == "recursive":
        scope.recursive = True
    elif before in ("with", "recursive", ","):
        scope.defining = token.identifier.lower()
    scope.in_with = token.word not in _STARTS_QUERY or before != ")"
    if scope.recursive or token.word == "," or not scope.in_with:
        scope.defined.add(scope.defining)
    return scope.in_with


def _starts_table(scope: _Scope, word: str, before: str, earlier: str) -> bool:
    """Follows the clauses of one scope, and says whether a table comes next."""
    at_start, scope.at_start = scope.at_start, word in _SET_OPERATIONS
    if word == "from":
        compares = before == "distinct" and earlier in ("is", "not")
        if compares or scope.opened_by in _FROM_IS_AN_ARGUMENT:
            return False
        scope.in_from = True
        return True
    if word in _CLAUSES:
        scope.in_from, scope.opened_by = False, ""
    elif at_start and word in _STARTS_QUERY:
        scope.in_from, scope.in_with, scope.at_start = False, word == "with", True
        return word != "with"
    elif at_start and word in ("all", "distinct", "by", "name"):
        scope.at_start = True
    return word == "join" or (word == "," and scope.in_from)
