"""The questions of the federation benchmark, each as an expert would put it to each system."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import corpus
from benchmarks.store_queries import (
    HOUR_MS,
    REPEATS,
    Json,
    Rows,
    _count,
    _grouped,
    _histogram,
    _moment,
    _terms,
)

_COLUMNS = "ts, level, service, host, status, latency_ms, trace_id, message"


@dataclass(frozen=True)
class Question:
    sql: str
    """For opsql, and for Trino unless `trino` is set. The table is `{t}`."""
    opensearch: Json
    clickhouse: str
    trino: str = ""
    comparable: Callable[[Rows], object] = sorted


def _first_column(rows: Rows) -> object:
    """Ties may come in any order."""
    return [row[0] for row in rows]


def _since(epoch_ms: int) -> tuple[str, Json, str]:
    text = _moment(epoch_ms)
    return f"ts >= TIMESTAMP '{text}'", {"range": {"ts": {"gte": epoch_ms}}}, f"ts >= '{text}'"


def _all(*queries: Json) -> Json:
    return {"bool": {"filter": list(queries)}}


def _newest(query: Json) -> Json:
    return {"query": query, "size": 100, "sort": [{"ts": "desc"}], "track_total_hits": False}


def _word(word: str) -> tuple[str, Json, str, str]:
    """By the token rule. OpenSearch's `match` would miss a word that a dot joins to another, and
    ClickHouse's `hasToken` alone one in curly quotes."""
    within_a_term = f"(.*[^a-z0-9])?{word}([^a-z0-9].*)?"
    return (
        f"match_text('{word}', message)",
        {"regexp": {"message": within_a_term}},
        f"lower(message) LIKE '%{word}%' AND (hasToken(lower(message), '{word}')"
        rf" OR match(message, '(?i)(^|[^\\pL\\pN]){word}($|[^\\pL\\pN])'))",
        f"regexp_like(message, '(?i)(^|[^a-z0-9]){word}($|[^a-z0-9])')",
    )


def _bucket(minutes: int) -> tuple[str, str]:
    seconds = 60 * minutes
    return (
        f"time_bucket(INTERVAL '{minutes}' MINUTE, ts)",
        f"from_unixtime(floor(to_unixtime(ts) / {seconds}) * {seconds})",
    )


def _questions(number: int, trace_id: str) -> dict[str, Question]:
    hour, es_hour, ch_hour = _since(corpus.END_MS - HOUR_MS - 7000 * number)
    day, es_day, ch_day = _since(corpus.END_MS - 24 * HOUR_MS - 7000 * number)
    word, es_word, ch_word, trino_word = _word(corpus.WORDS[number])
    rare, es_rare, ch_rare, trino_rare = _word(corpus.RARE_WORDS[number])
    bucket, trino_bucket = _bucket(minutes := 54 + number)
    ch_bucket = f"toStartOfInterval(ts, INTERVAL {minutes} MINUTE)"
    status, slow = 500 - number, 900 + number
    failed, errors = {"range": {"status": {"gte": status}}}, {"term": {"level": "ERROR"}}
    rows, last = f"SELECT {_COLUMNS} FROM {{t}} WHERE", "ORDER BY ts DESC LIMIT 100"

    def alike(
        sql: str, opensearch: Json, comparable: Callable[[Rows], object] = sorted
    ) -> Question:
        clickhouse = sql.replace(hour, ch_hour).replace(day, ch_day).replace(bucket, ch_bucket)
        clickhouse = clickhouse.replace(word, ch_word).replace(rare, ch_rare)
        trino = sql.replace(word, trino_word).replace(rare, trino_rare)
        return Question(
            sql, opensearch, clickhouse, trino.replace(bucket, trino_bucket), comparable
        )

    return {
        "one trace_id": alike(
            f"{rows} trace_id = '{trace_id}'", {"query": {"term": {"trace_id": trace_id}}}
        ),
        "one rare word": alike(f"{rows} {rare}", {"query": es_rare, "size": 100}),
        "count of a word": alike(f"SELECT count(*) FROM {{t}} WHERE {word}", _count(es_word)),
        "count of slow requests": alike(
            f"SELECT count(*) FROM {{t}} WHERE latency_ms > {slow}",
            _count({"range": {"latency_ms": {"gt": slow}}}),
        ),
        "newest 100 failures": alike(
            f"{rows} status >= {status} {last}", _newest(failed), _first_column
        ),
        "newest 100 with a word": alike(f"{rows} {word} {last}", _newest(es_word), _first_column),
        "count by time": alike(
            f"SELECT count(*), {bucket} FROM {{t}} GROUP BY 2", _grouped(None, _histogram(minutes))
        ),
        "count by time and level": alike(
            f"SELECT count(*), {bucket}, level FROM {{t}} GROUP BY 2, 3",
            _grouped(None, _histogram(minutes), _terms("level")),
        ),
        "a word's count by time": alike(
            f"SELECT count(*), {bucket} FROM {{t}} WHERE {word} GROUP BY 2",
            _grouped(es_word, _histogram(minutes)),
        ),
        "top 10 failing hosts": alike(
            f"SELECT count(*), host FROM {{t}} WHERE status >= {status}"
            " GROUP BY 2 ORDER BY 1 DESC LIMIT 10",
            # Only a shard that gives all its terms makes the top ten exact.
            _grouped(failed, {"terms": {"field": "host", "size": 10, "shard_size": 10_000}}),
            _first_column,
        ),
        "last hour's errors by service": alike(
            f"SELECT count(*), service FROM {{t}} WHERE level = 'ERROR' AND {hour} GROUP BY 2",
            _grouped(_all(errors, es_hour), _terms("service")),
        ),
        "last day's statuses by service": alike(
            f"SELECT count(*), service, status FROM {{t}} WHERE {day} GROUP BY 2, 3",
            _grouped(es_day, _terms("service"), _terms("status")),
        ),
        "last day's worst latency by host": alike(
            f"SELECT max(latency_ms), host FROM {{t}} WHERE {day} GROUP BY 2",
            _grouped(es_day, _terms("host", 1000), {"max": {"field": "latency_ms"}}),
        ),
    }


def suite(trace_ids: list[str]) -> dict[str, list[Question]]:
    """Each repeat has other values, so that no cache holds its answer."""
    repeats = [_questions(number, trace_ids[number]) for number in range(REPEATS)]
    return {kind: [questions[kind] for questions in repeats] for kind in repeats[0]}


def export(rows: int, of: int) -> str:
    """About so many of the newest rows, with all their fields."""
    since, _, _ = _since(corpus.END_MS - corpus.SPAN_MS * rows // of)
    return f"SELECT {_COLUMNS} FROM {{t}} WHERE {since}"
