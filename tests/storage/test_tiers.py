"""One machine's store with a real S3 server behind it."""

import random
import time
from uuid import uuid4

import pyarrow as pa
import pytest

import opsql
from opsql.errors import CorruptionError, ProgrammingError
from opsql.storage import backup
from tests.support.ledgers import flip_byte

pytestmark = pytest.mark.cluster

ROWS = 200_000
QUERIES = [
    "source=logs needle | fields n, message",
    "source=logs | stats count(), sum(n) by host | sort host",
    "source=logs | sort -n | head 3",
    "SELECT count(*) FROM logs WHERE message LIKE '%abc%'",
]


class Home:
    def __init__(self, folder, s3):
        self.folder, self.s3, self.prefix = folder, s3, uuid4().hex

    def connect(self, settings="", *, bucket=True):
        (self.folder / "opsql.toml").write_text(self.s3.config(self.prefix) * bucket + settings)
        return opsql.connect(self.folder)

    def remote(self):
        return [key for key in self.s3.keys(self.prefix) if not key.endswith("/owner")]

    def local(self, pattern="*.parquet"):
        return sorted(self.folder.glob(f"store/tables/*/{pattern}"), key=lambda p: int(p.stem))


@pytest.fixture
def home(tmp_path, s3):
    return Home(tmp_path, s3)


def load(connection, first=0, count=ROWS):
    chance, numbers = random.Random(first), range(first, first + count)
    messages = [f"{chance.randbytes(24).hex()} {'needle' * (n == 77_777)}" for n in numbers]
    hosts = [f"web-{n % 7}" for n in numbers]
    connection.append("logs", pa.table({"n": numbers, "host": hosts, "message": messages}))
    connection.engine.store.store.seal("logs")


def answers(connection):
    return [connection.execute(query).fetchall() for query in QUERIES]


def test_old_segments_are_only_remote_and_a_search_fetches_little_of_them(home):
    with home.connect(bucket=False) as connection:
        load(connection)
        expected, size = answers(connection), sum(p.stat().st_size for p in home.local("*.*"))
    time.sleep(0.01)
    with home.connect('[store.retention.logs]\nlocal_age = "1ms"') as connection:
        connection.engine.store.store.maintain(fetches=True)
    assert (home.local("*.*"), len(home.remote())) == ([], 2)
    with home.connect() as connection:
        assert connection.execute(QUERIES[0]).fetchall() == expected[0]
        assert 0 < connection.engine.store.store.site.objects.fetched_bytes < size / 10
        assert answers(connection) == expected
        connection.execute("DELETE FROM logs WHERE n > 9")
        assert connection.execute("SELECT count(*) FROM logs").fetchall() == [(10,)]
    with home.connect(bucket=False) as connection, pytest.raises(ProgrammingError, match="objects"):
        answers(connection)
    with home.connect() as connection:
        assert len(home.remote()) == 2
        connection.execute("DROP TABLE logs")
    assert home.remote() == []


def test_the_newest_that_fit_are_kept_and_fetched_again(home):
    with home.connect() as connection:
        for first in range(0, 6000, 2000):
            load(connection, first, 2000)
    everything, size = home.local(), sum(path.stat().st_size for path in home.local("*.*"))
    with home.connect(f'local_size = "{size - 1}B"') as connection:
        store = connection.engine.store.store
        store.maintain()
        assert home.local() == everything[1:]
        everything[2].unlink()
        store.maintain(fetches=True)
        assert home.local() == everything[1:]
        assert connection.execute("SELECT count(DISTINCT message) FROM logs").fetchone() == (6000,)
    time.sleep(0.01)
    with home.connect('[store.retention.logs]\nmax_age = "1ms"') as connection:
        assert connection.execute("SELECT count(*) FROM logs").fetchone() == (0,)
    assert (home.local(), home.remote()) == ([], [])


def test_a_damaged_copy_is_passed_over_and_a_lost_object_is_an_error(home):
    with home.connect() as connection:
        load(connection, count=80_000)
        expected = answers(connection)
    (path,) = home.local()
    flip_byte(path, path.stat().st_size // 2)
    index, parquet = home.remote()
    home.s3.system.delete_file(index)
    path.with_suffix(".index").unlink()
    with home.connect() as connection:
        assert answers(connection) == expected
    assert home.remote() == [index, parquet]
    home.s3.system.delete_file(parquet)
    with home.connect() as connection, pytest.raises(CorruptionError, match=path.name):
        answers(connection)


def test_nothing_leaves_the_disk_while_the_bucket_refuses_it(home):
    config = home.s3.config(home.prefix).replace("a-test-password", "wrong")
    rule = '[store.retention.logs]\nlocal_age = "1ms"'
    with (
        pytest.warns(opsql.Warning, match="in object storage"),
        home.connect(config + rule, bucket=False) as connection,
    ):
        connection.append("logs", pa.table({"n": range(30_000)}))
    assert len(home.local()) == 1
    with home.connect(rule) as connection:
        connection.engine.store.store.maintain()
        assert connection.execute("SELECT count(DISTINCT n) FROM logs").fetchone() == (30_000,)
    assert home.local() == []


def test_a_restored_copy_leaves_the_originals_objects_alone(home, tmp_path_factory):
    copy = Home(tmp_path_factory.mktemp("copy"), home.s3)
    copy.prefix = home.prefix
    with home.connect() as connection:
        load(connection, count=100)
        backup.back_up(connection.engine.store.store, copy.folder / "store")
    kept = home.remote()
    with copy.connect() as connection:
        with pytest.warns(opsql.Warning, match="a prefix of its own"):
            connection.execute("DELETE FROM logs WHERE n > 9")
        connection.execute("DROP TABLE logs")
    assert (home.remote(), len(kept)) == (kept, 2)
