"""The query language's logic, with the trivial cases folded away."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from opsql.connectors.elasticsearch.client import Json

ALL: Json = {"match_all": {}}
NONE: Json = {"match_none": {}}


def _clauses(query: Json, occurrence: str) -> list[Json]:
    inner = query.get("bool", {})
    return inner[occurrence] if inner.keys() == {occurrence} else [query]


def all_of(*queries: Json) -> Json:
    clauses = [clause for query in queries if query != ALL for clause in _clauses(query, "filter")]
    if NONE in clauses:
        return NONE
    return {"bool": {"filter": clauses}} if len(clauses) > 1 else clauses[0] if clauses else ALL


def any_of(*queries: Json) -> Json:
    clauses = [clause for query in queries if query != NONE for clause in _clauses(query, "should")]
    if ALL in clauses:
        return ALL
    return {"bool": {"should": clauses}} if len(clauses) > 1 else clauses[0] if clauses else NONE


def none_of(query: Json) -> Json:
    if query in (ALL, NONE):
        return NONE if query == ALL else ALL
    if query.get("bool", {}).keys() == {"must_not"}:
        return any_of(*query["bool"]["must_not"])
    return {"bool": {"must_not": _clauses(query, "should")}}


def exists(name: str) -> Json:
    return {"exists": {"field": name}}


def terms(name: str, values: Iterable[Any], most_terms: int) -> Json:
    listed = list(values)
    chunks = (listed[start : start + most_terms] for start in range(0, len(listed), most_terms))
    return any_of(*({"terms": {name: c}} if len(c) > 1 else {"term": {name: c[0]}} for c in chunks))


def clause_count(query: Json) -> int:
    if "nested" in query:
        return clause_count(query["nested"]["query"])
    inner = [clause for clauses in query.get("bool", {}).values() for clause in clauses]
    return sum(map(clause_count, inner)) + ("bool" not in query or "must_not" in query["bool"])


class Selection(NamedTuple):
    """The documents that a predicate selects: all of `certain`, and perhaps some of `doubtful`.

    An index cannot settle every test. The doubtful documents are fetched and tested here.
    """

    certain: Json
    doubtful: Json = NONE

    @property
    def is_exact(self) -> bool:
        return self.doubtful == NONE

    @property
    def possible(self) -> Json:
        return any_of(self.certain, self.doubtful)

    @property
    def unsettled(self) -> Json:
        return all_of(self.doubtful, none_of(self.certain))


UNKNOWN = Selection(NONE, ALL)


def both(selections: list[Selection]) -> Selection:
    exact = [selection.certain for selection in selections if selection.is_exact]
    inexact = [selection for selection in selections if not selection.is_exact]
    possible = [selection.possible for selection in inexact] if len(inexact) > 1 else []
    doubts = any_of(*(selection.doubtful for selection in inexact))
    return Selection(all_of(*(s.certain for s in selections)), all_of(*exact, doubts, *possible))


def either(selections: list[Selection]) -> Selection:
    return Selection(
        any_of(*(s.certain for s in selections)), any_of(*(s.doubtful for s in selections))
    )


def opposite(selection: Selection) -> Selection:
    return Selection(none_of(selection.possible), selection.doubtful)
