"""Full-text conditions select the documents that OpenSearch's queries of those names do."""

from itertools import permutations

import pytest

import opsql
from tests.support.search_examples import searcher

WORDS = ("disk", "full", "retry", "timeout")
DOCUMENTS = [
    {"n": n, "message": " ".join(words), "note": WORDS[n % 4], "host": f"web-{n % 3}"}
    for n, words in enumerate(p for size in (1, 2, 3, 4) for p in permutations(WORDS, size))
]
TYPES = {"n": "long", "message": "text", "note": "text", "host": "keyword"}
BOTH = ["message", "note"]
QUERIES = [
    ("match", "message", "DISK, retry", {}),
    ("match", "message", "disk retry", {"operator": "and"}),
    ("match", "message", "disk full retry", {"minimum_should_match": 2}),
    ("match", "message", "disk full retry timeout", {"minimum_should_match": "-25%"}),
    ("match", "message", "...", {"zero_terms_query": "all"}),
    ("match", "host", "web-1", {}),
    ("match", "n", 7, {}),
    ("match_phrase", "message", "disk full", {}),
    ("match_phrase", "message", "disk full", {"slop": 1}),
    ("match_phrase", "message", "disk full", {"slop": 2}),
    ("match_phrase", "message", "disk full retry", {"slop": 2}),
    ("match_phrase_prefix", "message", "full ti", {}),
    ("match_bool_prefix", "message", "full ti", {"operator": "and"}),
    ("multi_match", BOTH, "disk full", {"operator": "and"}),
    ("multi_match", BOTH, "disk full", {"operator": "and", "type": "cross_fields"}),
    ("multi_match", BOTH, "retry disk", {"type": "phrase"}),
    ("simple_query_string", ["message"], "disk full + retry", {}),
    ("simple_query_string", ["message"], "disk -full", {}),
    ("simple_query_string", ["message"], 'ti* -"disk full"', {"default_operator": "and"}),
    ("simple_query_string", ["message"], "disk + (full | retry", {}),
    ("simple_query_string", ["message"], "disk + (full | retry))", {}),
    ("query_string", ["message"], "disk full -retry", {}),
    ("query_string", ["message"], "disk OR full AND retry", {}),
    ("query_string", ["message"], "disk full OR retry", {"default_operator": "and"}),
    ("query_string", ["message"], "+disk full", {}),
    ("query_string", ["message"], "NOT disk", {}),
    ("query_string", BOTH, 'note:(disk OR f?ll) AND "retry timeout"~1^2', {}),
    ("query_string", BOTH, "n:[10 TO 20} && host:web-1", {}),
    ("query_string", BOTH, "n:>=60 || note:/re.*/", {}),
]


@pytest.fixture(scope="module")
def matching(tmp_path_factory):
    with opsql.connect(tmp_path_factory.mktemp("home")) as connection:
        connection.append("t", DOCUMENTS, schema=TYPES)

        def numbers(function, fields, text, options):
            rest = "".join(f", {name}={value!r}" for name, value in options.items())
            found = searcher(connection)(f"source=t | where {function}({fields}, {text!r}{rest})")
            return {row["n"] for row in found}

        yield numbers


def test_slop_allows_gaps_and_then_swaps(matching):
    def pairs(slop):
        found = matching("match_phrase", "message", "disk full", {"slop": slop})
        placed = (DOCUMENTS[n]["message"].split() for n in found)
        return {words.index("full") - words.index("disk") for words in placed}

    assert [pairs(0), pairs(1), pairs(2)] == [{1}, {1, 2}, {-1, 1, 2, 3}]


def test_a_query_string_has_no_precedence(matching):
    found = matching("query_string", ["message"], "disk OR full AND retry", {})
    assert found == {d["n"] for d in DOCUMENTS if {"full", "retry"} <= {*d["message"].split()}}


@pytest.mark.services
def test_the_same_documents_as_opensearch(matching, opensearch):
    opensearch.load("relevance", DOCUMENTS, {name: {"type": of} for name, of in TYPES.items()})

    def theirs(function, fields, text, options):
        body = {"query": text, **options}
        body = {fields: body} if isinstance(fields, str) else {"fields": fields, **body}
        reply = opensearch.request(
            "POST", "/relevance/_search", {"size": 99, "query": {function: body}}
        )
        return {hit["_source"]["n"] for hit in reply["hits"]["hits"]}

    assert [query for query in QUERIES if matching(*query) != theirs(*query)] == []
