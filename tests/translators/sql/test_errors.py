import pyarrow as pa
import pytest

from opsql.errors import DataError, NotSupportedError, ProgrammingError
from opsql.translators.sql import parse
from tests.support.sql_cases import bind, run

TABLES = {"logs": pa.table({"host": ["a"], "status": [1]})}


@pytest.mark.parametrize(
    ("marked", "reason"),
    [
        ("^SELEC 1", "did you mean SELECT?"),
        ("SELECT * ^FORM logs", "did you mean FROM?"),
        ("SELECT host FROM logs ^GROUP host", "did you mean GROUP BY?"),
        ("SELECT 1,\n  ^hots FROM logs", "unknown column 'hots'; did you mean 'host'?"),
        ("SELECT * FROM ^lgos", "unknown table 'lgos'; did you mean 'logs'?"),
        ("SELECT ^lenght(host) FROM logs", "did you mean 'length'?"),
        ("SELECT ^length(status) FROM logs", "length takes (varchar) or (varbinary), not (bigint)"),
        ("SELECT 1 FROM logs WHERE ^status = '5'", "cannot apply = to bigint and varchar"),
        ('SELECT 1 FROM logs WHERE host = ^"web"', "a string takes single quotes"),
        ("SELECT ^@timestamp FROM logs", "needs double quotes"),
        ("SELECT ^`host` FROM logs", "names are quoted with double quotes"),
        ("SELECT ^host, count(*) FROM logs", "'host' must be in GROUP BY"),
        ("SELECT ^'open", "never closed"),
        ("SELECT (1^", "expected )"),
        ("SELECT host FROM logs WHERE^", "ends too early"),
        ("SELECT 1^; SELECT 2", "only one statement"),
        ("SELECT DATE ^'2023-02-29'", "'2023-02-29' is not a date"),
        ("SELECT ^regexp_like(host, '(?=a)') FROM logs", "not an RE2 regular expression"),
        ("SELECT ^_time FROM logs", "has no time field"),
        ("SELECT ^?", "no value was given"),
        ("SELECT ^soundex('a')", "the function soundex is not supported"),
        ("SELECT CAST(^host AS CHAR(3)) FROM logs", "the type char(3) is not supported"),
        ("WITH RECURSIVE ^a AS (SELECT 1) SELECT 1", "WITH RECURSIVE is not supported"),
        ("SELECT ^1 FROM logs TABLESAMPLE BERNOULLI (1)", "TABLESAMPLE is not supported"),
    ],
)
def test_a_mistake_is_shown_at_its_place(marked, reason):
    before = marked.partition("^")[0].split("\n")
    with pytest.raises((ProgrammingError, NotSupportedError)) as caught:
        bind(marked.replace("^", ""), TABLES)
    message = str(caught.value)
    assert message.startswith(f"line {len(before)}, column {len(before[-1]) + 1}: ")
    assert reason in message
    assert message.endswith("^")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("status / 0", "division by zero"),
        ("CAST(host AS INTEGER)", "cannot cast this to integer: a"),
        ("status + 9223372036854775807", "numeric overflow in addition"),
        ("ARRAY[status][2]", "the subscript is outside the array; element_at gives null instead"),
        ("(SELECT * FROM (VALUES 1, 2))", "a scalar subquery returned more than one row"),
    ],
)
def test_a_failure_while_running_shows_no_generated_sql(expression, message):
    with pytest.raises(DataError) as caught:
        run(f"SELECT {expression} FROM logs", TABLES)
    assert str(caught.value) == message


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM read_csv('{}')",
        "SELECT * FROM '{}'",
        'SELECT * FROM "{}"',
        "SELECT * FROM TABLE(read_text('{}'))",
        "SELECT read_text('{}')",
        "COPY logs TO '{}'",
        "ATTACH '{}'",
        "LOAD '{}'",
    ],
)
def test_files_are_out_of_reach(query, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("a\n1\n")
    with pytest.raises((ProgrammingError, NotSupportedError)):
        bind(query.format(file), TABLES)


def nested(outline, core, levels):
    for _ in range(levels):
        core = outline.format(core)
    return f"SELECT {core}"


DOUBLING = ", ".join(f"t{n + 1} AS (SELECT 1 FROM t{n} a, t{n} b)" for n in range(40))
EXCESSES = {
    "length": ("SELECT '" + "a" * 1_000_000 + "'", "longer than"),
    "brackets": (nested("({})", "1", 101), "nested too deeply"),
    "signs": ("SELECT " + "- " * 200 + "1", "nested too deeply"),
    "sum": ("SELECT 1" + " + 1" * 5000, "nested too deeply"),
    "joins without ON": ("SELECT 1 FROM logs" + " JOIN logs" * 60, "nested too deeply"),
    "keywords": ("SELECT " + "ANY " * 20_000 + "1", "over 2,000 clauses"),
    "doubling": (f"WITH t0 AS (SELECT 1), {DOUBLING} SELECT 1 FROM t40", "too large"),
    "sets": ("SELECT 1 FROM logs GROUP BY CUBE (" + "host, " * 30 + "host)", "grouping sets"),
}


@pytest.mark.parametrize("name", EXCESSES)
def test_excess_is_refused(name):
    query, reason = EXCESSES[name]
    with pytest.raises(ProgrammingError, match=reason):
        bind(query, TABLES)


@pytest.mark.parametrize(
    "outline",
    [
        "cardinality(ARRAY[{}])",
        "ROW({})[1]",
        "CASE {} WHEN 0 THEN 0 WHEN 1 THEN 1 END",
        "CAST(({}) BETWEEN 1 AND 2 AS INTEGER)",
        "nullif({}, 2)",
    ],
)
def test_nesting_within_the_limit_does_not_multiply_the_work(outline):
    table, _ = run(nested(outline, "status", 24) + " FROM logs", TABLES)
    assert table.column(0).to_pylist() == [1]


def test_types_are_still_types_in_a_definition():
    tree = parse("CREATE TABLE t (a ARRAY(ROW(b DECIMAL(5, 2))), c TIMESTAMP(6))")
    kinds = [column.kind.sql("trino") for column in tree.this.expressions]
    assert kinds == ["ARRAY(ROW(b DECIMAL(5, 2)))", "TIMESTAMP(6)"]
