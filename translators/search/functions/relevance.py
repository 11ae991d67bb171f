"""OpenSearch's relevance functions, as conditions. They select rows, and never rank them."""

from collections.abc import Callable
from dataclasses import dataclass

from opsql.errors import unknown_name
from opsql.translators.search import nodes, regexes
from opsql.translators.search.arguments import integer_of, text_of
from opsql.translators.search.clauses import Clauses
from opsql.translators.search.functions import query_strings
from opsql.translators.search.functions.matching import NO_FUZZINESS, Matcher
from opsql.translators.search.functions.table import Accepts, Builder, Call, Function
from opsql.translators.search.nodes import MistakeError, Node
from opsql.translators.search.values import BOOLEAN, Value, any_of
from opsql.translators.search.wildcards import fitting

_OPTIONS = (
    *("operator", "default_operator", "minimum_should_match", "slop", "phrase_slop", "type"),
    *("zero_terms_query", "fuzziness", "analyzer", "flags"),
    # These tune only ranking, fuzziness or the work that an index may do.
    *("boost", "tie_breaker", "cutoff_frequency", "lenient", "max_expansions", "prefix_length"),
    *("fuzzy_transpositions", "fuzzy_rewrite", "fuzzy_max_expansions", "fuzzy_prefix_length"),
    *("auto_generate_synonyms_phrase", "auto_generate_synonyms_phrase_query", "rewrite"),
    *("analyze_wildcard", "allow_leading_wildcard", "max_determinized_states"),
)
_TYPES = ("best_fields", "most_fields", "cross_fields", "phrase", "phrase_prefix", "bool_prefix")
_CHOICES = {
    "operator": ("or", "and"),
    "default_operator": ("or", "and"),
    "type": _TYPES,
    "zero_terms_query": ("none", "all"),
    "analyzer": ("default", "standard"),
    "flags": ("all",),
}


@dataclass(frozen=True)
class _Query:
    text: str
    fields: list[Value]
    matcher: Matcher
    type: str | None
    named: Callable[[str], list[Value]]


def _options(given: list[nodes.Operation]) -> dict[str, Node]:
    options = {}
    for option in given:
        name, value = text_of(option.operands[0]).lower(), option.operands[1]
        if name not in _OPTIONS:
            raise MistakeError(unknown_name("option", name, _OPTIONS), option.operands[0].at)
        if name in _CHOICES and text_of(value).lower() not in _CHOICES[name]:
            raise MistakeError(f"{name} can be {' or '.join(_CHOICES[name])}", value.at)
        if name == "fuzziness" and text_of(value) != "0":
            raise MistakeError(NO_FUZZINESS, value.at)
        options[name.removeprefix("default_").removeprefix("phrase_")] = value
    return options


def _read(call: Call) -> _Query:
    relation = call.scope.relation
    given = [n for n in call.nodes if isinstance(n, nodes.Operation) and n.operator == "="]
    rest = [node for node in call.nodes if node not in given]
    if len(rest) not in (1, 2) or (text := call.scope.value(rest[-1]).constant) is None:
        raise MistakeError(f"{call.name} takes fields, a constant to look for, and options")

    def named(name: str) -> list[Value]:
        if name == "*":
            return Clauses(relation, on_table=False).default_fields()
        names = fitting(relation, nodes.Name(rest[0].at, name, name))
        values = (call.scope.value(nodes.Name(rest[0].at, name, name)) for name in names)
        return [value for value in values if not value.type.members]

    match rest:
        case [nodes.Group(items=items), _]:
            fields = [field for item in items for field in named(text_of(item))]
        case [nodes.Text(text=name), _]:
            fields = named(name)
        case _:
            fields = [call.scope.value(rest[0])] if rest[1:] else named("*")
    options = _options(given)
    words = {name: text_of(node).lower() for name, node in options.items()}
    matcher = Matcher(
        relation,
        needs_all=words.get("operator") == "and",
        minimum=words.get("minimum_should_match", "1"),
        slop=integer_of(options["slop"]) if "slop" in options else 0,
        if_no_words=words.get("zero_terms_query") == "all",
    )
    text = str(text).lower() if isinstance(text, bool) else str(text)
    return _Query(text, fields, matcher, words.get("type"), named)


def _match(default_type: str) -> Builder:
    def build(call: Call) -> Value:
        query = _read(call)
        matcher, of = query.matcher, query.type or default_type
        prefix = of.endswith("prefix")
        if of.startswith("phrase"):
            text = regexes.escape_wildcards(query.text.rstrip()) + "*" * prefix
            if not query.text.strip():
                return matcher.together([])
            return matcher.phrase(query.fields, text, matcher.slop)
        groups = [query.fields] if of == "cross_fields" else [[field] for field in query.fields]
        return any_of(matcher.words(fields, query.text, prefix=prefix) for fields in groups)

    return build


def _simple_query_string(call: Call) -> Value:
    query = _read(call)
    return query_strings.simple(query.text, query.matcher, query.fields)


def _query_string(call: Call) -> Value:
    query = _read(call)
    return query_strings.Full(query.text, query.named).group(query.matcher, query.fields)


def _row(names: str, build: Builder, doc: str, example: str) -> Function:
    return Function(names, (Accepts.SYNTAX,), BOOLEAN, build, doc, example, variadic=True)


ROWS = (
    _row(
        "match",
        _match("best_fields"),
        "Whether the field has any of the words, or all with `operator='and'`.",
        "match(message, 'refused upstream') → true",
    ),
    _row(
        "match_phrase matchphrase",
        _match("phrase"),
        "Whether it has the words in order, give or take `slop` moves.",
        "match_phrase(message, 'upstream out', slop=1) → true",
    ),
    _row(
        "match_phrase_prefix",
        _match("phrase_prefix"),
        "The same, with the last word as a prefix.",
        "match_phrase_prefix(message, 'timed o') → true",
    ),
    _row(
        "match_bool_prefix",
        _match("bool_prefix"),
        "`match`, with the last word as a prefix.",
        "match_bool_prefix(message, 'out upstr', operator='and') → true",
    ),
    _row(
        "multi_match",
        _match("best_fields"),
        "`match` in any of a list of fields, or of all string fields. `type` chooses another way.",
        "multi_match(['host', 'message'], 'web timed', operator='and') → false",
    ),
    _row(
        "simple_query_string",
        _simple_query_string,
        'Words in those fields, with `+` for and, `|` for or, `-`, `"`, `*` and parentheses.',
        "simple_query_string(['message'], '(refused | timed) + -retry') → true",
    ),
    _row(
        "query_string",
        _query_string,
        "Lucene's syntax. Words are joined by `default_operator`, which is `or`.",
        "query_string('refused host:web-* status:[500 TO *] -upstream') → false",
    ),
)
