"""The questions of the store benchmark, each as an expert would put it to each system."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from benchmarks import corpus

REPEATS = 12
HOUR_MS = 3_600_000
FIELDS = ("ts", "level", "service", "host", "status", "latency_ms", "trace_id", "message")

Json = dict[str, Any]
Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Question:
    search: str
    clickhouse: str
    opensearch: Json | None
    comparable: Callable[[Rows], Any] = sorted
    """Leaves out of an answer what the question does not settle, such as the order of ties."""
    tolerance: float = 0


def _has(word: str) -> str:
    return f"hasToken(lower(message), '{word}')"


def _count(query: Json) -> Json:
    return {"query": query, "size": 0, "track_total_hits": True}


def _grouped(query: Json | None, *levels: Json) -> Json:
    body: Json = {}
    for level in reversed(levels):
        body = {"aggs": {"by": level | body}}
    return {"query": query or {"match_all": {}}, "size": 0, "track_total_hits": False, **body}


def _terms(field: str, size: int = 100) -> Json:
    return {"terms": {"field": field, "size": size}}


def _histogram(minutes: int) -> Json:
    return {"date_histogram": {"field": "ts", "fixed_interval": f"{minutes}m", "min_doc_count": 1}}


def _moment(epoch_ms: int) -> str:
    return f"{datetime.fromtimestamp(epoch_ms // 1000, UTC):%Y-%m-%d %H:%M:%S}"


def _rare_word(word: str) -> Question:
    clickhouse = f"SELECT * FROM logs WHERE {_has(word)}"
    return Question(word, clickhouse, {"query": {"match": {"message": word}}, "size": 100})


def _trace(trace_id: str) -> Question:
    clickhouse = f"SELECT * FROM logs WHERE trace_id = '{trace_id}'"
    return Question(f"trace_id={trace_id}", clickhouse, {"query": {"term": {"trace_id": trace_id}}})


def _newest(word: str) -> Question:
    query = {"match": {"message": word}}
    return Question(
        f"{word} | sort - _time | head 100",
        f"SELECT * FROM logs WHERE {_has(word)} ORDER BY ts DESC LIMIT 100",
        {"query": query, "size": 100, "sort": [{"ts": "desc"}], "track_total_hits": False},
        comparable=lambda rows: [row[0] for row in rows],
    )


def _word_count(word: str) -> Question:
    clickhouse = f"SELECT count() FROM logs WHERE {_has(word)}"
    return Question(f"{word} | stats count()", clickhouse, _count({"match": {"message": word}}))


def _phrase_count(phrase: str) -> Question:
    return Question(
        f'"{phrase}" | stats count()',
        f"SELECT count() FROM logs WHERE hasPhrase(lower(message), '{phrase}')",
        _count({"match_phrase": {"message": phrase}}),
    )


def _by_time_and_level(minutes: int) -> Question:
    return Question(
        f"| stats count() by span(ts, {minutes}m), level",
        f"SELECT count(), toStartOfInterval(ts, INTERVAL {minutes} MINUTE) AS t, level"
        " FROM logs GROUP BY t, level ORDER BY t",
        _grouped(None, _histogram(minutes), _terms("level")),
    )


def _word_by_hour(word: str) -> Question:
    return Question(
        f"{word} | stats count() by span(ts, 1h)",
        f"SELECT count(), toStartOfHour(ts) AS t FROM logs WHERE {_has(word)}"
        " GROUP BY t ORDER BY t",
        _grouped({"match": {"message": word}}, _histogram(60)),
    )


def _top_hosts(status: int) -> Question:
    return Question(
        f"status>={status} | stats count() as n by host | sort - n | head 10",
        f"SELECT count() AS n, host FROM logs WHERE status >= {status}"
        " GROUP BY host ORDER BY n DESC LIMIT 10",
        _grouped({"range": {"status": {"gte": status}}}, _terms("host", 10)),
        comparable=lambda rows: [row[0] for row in rows],
    )


def _percentile(percent: int) -> Question:
    metric = {"percentiles": {"field": "latency_ms", "percents": [percent]}}
    return Question(
        f"| stats percentile(latency_ms, {percent}) by service",
        f"SELECT quantile({percent / 100})(latency_ms), service FROM logs GROUP BY service",
        _grouped(None, _terms("service"), metric),
        comparable=lambda rows: [row[0] for row in sorted(rows, key=lambda row: row[1])],
        # The peers only estimate it.
        tolerance=0.15,
    )


def _recent_errors(since_ms: int) -> Question:
    filters = [{"term": {"level": "ERROR"}}, {"range": {"ts": {"gte": since_ms}}}]
    return Question(
        f"level=ERROR earliest='{_moment(since_ms)}' | stats count() by service",
        f"SELECT count(), service FROM logs WHERE level = 'ERROR' AND ts >= '{_moment(since_ms)}'"
        " GROUP BY service",
        _grouped({"bool": {"filter": filters}}, _terms("service")),
    )


def _regex_count(pattern: str) -> Question:
    escaped = pattern.replace("\\", "\\\\")
    return Question(
        f"| regex message='{escaped}' | stats count()",
        f"SELECT count() FROM logs WHERE match(message, '{escaped}')",
        None,
    )


def suite(trace_ids: list[str], wording: corpus.Wording) -> dict[str, list[Question]]:
    """Each repeat has another value."""
    last_hour = corpus.END_MS - HOUR_MS
    kinds: dict[str, Iterator[Question]] = {
        "one rare word": map(_rare_word, corpus.RARE_WORDS),
        "one trace_id": map(_trace, trace_ids),
        "newest 100 with a word": map(_newest, wording.words),
        "count of a word": map(_word_count, wording.words),
        "count of a phrase": map(_phrase_count, wording.phrases),
        "count by hour and level": map(_by_time_and_level, range(54, 54 + REPEATS)),
        "a word's count by hour": map(_word_by_hour, wording.words),
        "top 10 hosts with status>=500": map(_top_hosts, range(500, 500 - REPEATS, -1)),
        "a percentile by service": map(_percentile, range(96, 96 - REPEATS, -1)),
        "last hour's errors by service": (
            _recent_errors(last_hour - 7000 * number) for number in range(REPEATS)
        ),
        "regex count": map(_regex_count, wording.regexes),
    }
    return {name: list(questions)[:REPEATS] for name, questions in kinds.items()}


def dashboard(refresh: int, word: str) -> list[Question]:
    """Four panels over six days that move on by 30 seconds at each refresh."""
    start = corpus.START_MS + HOUR_MS + 30_000 * refresh
    since, until = _moment(start), _moment(start + 6 * 24 * HOUR_MS)
    head = f"earliest='{since}' latest='{until}'"
    rows = f"FROM logs WHERE ts BETWEEN '{since}' AND '{until}'"
    hour = "toStartOfHour(ts) AS t"
    panels = {
        "| stats count() by span(ts, 1h), level": (
            f"count(), {hour}, level {rows} GROUP BY t, level"
        ),
        f"{word} | stats count() by span(ts, 1h)": (
            f"count(), {hour} {rows} AND {_has(word)} GROUP BY t"
        ),
        "status>=500 | stats count() by host": (
            f"count(), host {rows} AND status >= 500 GROUP BY host"
        ),
        "| stats max(latency_ms) by service": f"max(latency_ms), service {rows} GROUP BY service",
    }
    return [Question(f"{head} {ours}", f"SELECT {theirs}", None) for ours, theirs in panels.items()]
