"""Each case against the answer that Trino gave. `test_trino.py` checks those answers."""

import pytest

from opsql.errors import DataError, ProgrammingError
from tests.support.sql_cases import CASES, ERROR, agree, rows_of, run


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.line[:60])
def test_answers_as_trino_does(case):
    if case.recorded == ERROR:
        with pytest.raises((DataError, ProgrammingError)):
            run(case.statement, zone=case.zone)
    else:
        table, types = run(case.statement, zone=case.zone)
        answer = case.answer(map(str, types), rows_of(table, types))
        assert agree(answer, case.recorded), (answer, case.recorded)
