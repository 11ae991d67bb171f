"""PEP 249's type objects and constructors. A column's type code is its type's name in SQL."""

from datetime import UTC, date, datetime, time


class _Family:
    """Equal to the code of each of its types."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, code: object) -> bool:
        return code is self or (isinstance(code, str) and code.partition("(")[0] in self._names)

    def __hash__(self) -> int:
        return hash(self._names)


STRING = _Family("varchar")
BINARY = _Family("varbinary")
NUMBER = _Family("tinyint", "smallint", "integer", "bigint", "real", "double", "decimal")
DATETIME = _Family("date", "timestamp")
ROWID = _Family()

Binary = bytes
Date = date
Time = time
Timestamp = datetime


def TimestampFromTicks(ticks: float) -> datetime:  # noqa: N802
    return datetime.fromtimestamp(ticks, UTC).astimezone()


def DateFromTicks(ticks: float) -> date:  # noqa: N802
    return TimestampFromTicks(ticks).date()


def TimeFromTicks(ticks: float) -> time:  # noqa: N802
    return TimestampFromTicks(ticks).time()
