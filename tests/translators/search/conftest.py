import pytest

import opsql

_FIELDS = ("id", "@timestamp", "host", "level", "status", "bytes", "ip", "message")
_EVENTS = [
    (1, "10:00:00", "web-1", "INFO", 200, 100, "10.0.0.5", "GET /api/users from 10.0.0.5:443"),
    (2, "10:00:30", "web-2", "INFO", 200, 300, "10.0.0.50", "GET /api/items from 10.0.0.50"),
    (3, "10:01:00", "web-1", "ERROR", 500, 20, "10.0.0.5", "Connection refused by redis"),
    (4, "10:02:10", "web-1-canary", "WARN", 404, None, "192.168.1.9", "slow_query took 900ms"),
    (5, "10:05:00", "web-2", "ERROR", 503, 40, "::1", "upstream timed out: connection reset"),
    (6, "10:05:20", "web-1", "INFO", 200, 500, None, "user's cache is 100% warm"),
    (7, "11:00:00", None, "ERROR", 500, 60, "10.1.0.1", "refused connection; what? *"),
    (8, "09:59:00", "db", None, None, 0, "10.0.0.7", "checkpoint --> done"),
]


def _logs():
    for event in _EVENTS:
        row = dict(zip(_FIELDS, event, strict=True))
        yield row | {"@timestamp": f"2024-03-01T{row['@timestamp']}Z"}


_TABLES = {
    "logs": list(_logs()),
    "hosts": [
        {"host": "web-1", "team": "shop", "id": 10},
        {"host": "web-2", "team": "shop", "id": 20},
        {"host": "web-2", "team": "ads", "id": 21},
        {"host": "mail", "team": "it", "id": 30},
    ],
    "pods": [
        {"id": 1, "k8s": {"pod": "a", "node": {"zone": "eu"}}, "tags": ["red", "blue"], "up": True},
        {"id": 2, "k8s": {"pod": "b", "node": {"zone": "us"}}, "tags": [], "up": False},
        {"id": 3, "k8s": {"pod": ""}, "tags": ["blue"]},
    ],
    "days": [
        {"@timestamp": f"2024-03-{day:02}T{hour:02}:00:00Z", "host": host, "n": n}
        for day, hour, host, n in [
            (1, 0, "a", 1),
            (1, 12, "b", 2),
            (1, 12, "gone", 4),
            (2, 0, "a", 10),
            (2, 12, "b", 20),
            (2, 12, "new", 40),
        ]
    ],
    "app-1": [{"id": 1, "took": 100, "old": "x"}, {"id": 2, "took": 9, "old": "y"}],
    "app-2": [{"id": 3, "took": "slow", "new": "z"}, {"id": 4, "took": "20", "new": "z"}],
}


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A connection to the sample tables. A test may add tables under names of its own."""
    with opsql.connect(tmp_path_factory.mktemp("search")) as connection:
        for name, rows in _TABLES.items():
            connection.append(name, rows)
        yield connection


@pytest.fixture(scope="session")
def ask(home):
    """The rows of a search, as dicts."""

    def run(text, *parameters):
        cursor = home.execute(text, parameters)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    return run


@pytest.fixture(scope="session")
def table(ask):
    """The rows of a search as short text: cells apart by spaces, rows by commas, null as `-`."""

    def cell(value):
        if hasattr(value, "strftime"):
            return value.strftime("%d/%H:%M:%S").removeprefix("01/").removesuffix(":00")
        if isinstance(value, list):
            return f"[{'|'.join(map(cell, value))}]"
        return "-" if value is None else f"{value:g}" if isinstance(value, float) else str(value)

    return lambda *search: ", ".join(" ".join(map(cell, row.values())) for row in ask(*search))
