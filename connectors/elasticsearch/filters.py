"""Predicates as queries."""

import re
from collections.abc import Mapping, Sequence
from ipaddress import IPv6Address, ip_address
from typing import Any, cast

import numpy as np
import pyarrow as pa

from opsql.connectors.elasticsearch import words
from opsql.connectors.elasticsearch.client import Json
from opsql.connectors.elasticsearch.index_set import IndexSet
from opsql.connectors.elasticsearch.mapping import DATES, INTEGERS, Mapped, Reading
from opsql.connectors.elasticsearch.queries import (
    ALL,
    NONE,
    UNKNOWN,
    Selection,
    all_of,
    any_of,
    both,
    either,
    exists,
    none_of,
    opposite,
    terms,
)
from opsql.connectors.evaluate import LIKE_PIECE, leaf_selects
from opsql.connectors.predicates import (
    And,
    Compare,
    Exists,
    In,
    Leaf,
    Like,
    Match,
    Not,
    Or,
    Predicate,
)
from opsql.tokens import Phrase, has_wildcard

DATE_FORMAT = "strict_date_optional_time_nanos"

_BOUNDS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
# A bound is rounded to the stored precision in ways that differ between versions.
_ROUNDED = ("half_float", "scaled_float")
_MOST_HINTS = 20
_MOST_EXACT_FIELDS = 40
"""A phrase takes about ten clauses a field to settle, and two to narrow down."""
_MOST_SINGLE_WILDCARDS = 8
_LONGEST_PATTERN = 200
_LONGEST_HINT = 80
_MOST_TIMES = 100
_IPV4 = "0.0.0.0/0"


def select(predicate: Predicate, indices: IndexSet) -> Selection:
    match predicate:
        case And(operands):
            return both([select(operand, indices) for operand in operands])
        case Or(operands):
            return either([select(operand, indices) for operand in operands])
        case Not(operand):
            return opposite(select(operand, indices))
        case Match(names):
            return either([_leaf(predicate, name, indices) for name in names])
    return _leaf(predicate, predicate.field, indices)


def joined_ranges(query: Json, indices: IndexSet) -> Json:
    """Two bounds of one field as one range, which is faster, and holds for one value at once."""
    clauses, ranges = [], dict[str, Json]()
    for clause in query.get("bool", {}).get("filter", [query]):
        ((name, bounds),) = clause.get("range", {"": {}}).items()
        sides = {key[0] for key in bounds if key != "format"}
        if name not in indices.scalar_names:
            clauses.append(clause)
        elif name in ranges and not sides & {key[0] for key in ranges[name]}:
            ranges[name] |= bounds
        else:
            ranges[name] = dict(bounds)
            clauses.append({"range": {name: ranges[name]}})
    return all_of(*clauses)


def has_value(mapped: Mapped) -> Json:
    """A superset of the documents that have a value, and just those if `mapped.present` is set."""
    if mapped.present is None:
        return ALL
    if mapped.present != mapped.analyzed:
        return exists(mapped.present)
    # OpenSearch counts a lone `exists` by a shortcut that leaves out text without tokens.
    return any_of(exists(mapped.present), {"term": {mapped.present: ""}})


def overlong(mapped: Mapped, keyword: str, *, is_array: bool = False) -> Json:
    """A superset of the documents with a value that `ignore_above` kept out of a keyword."""
    if mapped.longest is None:
        return NONE
    if mapped.lists_ignored and not mapped.nested:
        return {"term": {"_ignored": keyword}}
    return all_of(has_value(mapped), ALL if is_array else none_of(exists(keyword)))


def _leaf(leaf: Leaf, name: str, indices: IndexSet) -> Selection:
    mapped = indices.mapped[name]
    if mapped.reading is Reading.INDEX:
        values = pa.array([value for _, value in mapped.constants], pa.string())
        chosen = zip(mapped.constants, leaf_selects(leaf, values).to_pylist(), strict=True)
        names = [index for (index, _), is_chosen in chosen if is_chosen]
        return Selection(terms("_index", names, indices.most_terms))
    if mapped.reading is Reading.ID and isinstance(leaf, In):
        return Selection(terms("_id", filter(None, leaf.values), indices.most_terms))
    if isinstance(leaf, Exists) and mapped.present:
        found: Selection | None = Selection(has_value(mapped))
    elif mapped.type == "string":
        found = _string(leaf, mapped, indices, is_array=name in indices.arrays)
    elif mapped.whole is None or mapped.type in _ROUNDED:
        found = None
    elif mapped.type in DATES:
        found = _time(leaf, mapped, mapped.whole)
    elif mapped.type == "ip":
        found = _address(leaf, mapped.whole, indices.most_terms)
    else:
        found = _number(leaf, mapped, mapped.whole, indices.most_terms)
    if found is None:
        found = Selection(NONE, has_value(mapped))
    if mapped.nested and found != UNKNOWN:
        return Selection(*(_nested(mapped.nested, query) for query in found))
    return found


def _nested(path: str, query: Json) -> Json:
    inner = {"path": path, "query": query, "ignore_unmapped": True, "score_mode": "none"}
    return NONE if query == NONE else {"nested": inner}


def _number(leaf: Leaf, mapped: Mapped, name: str, most_terms: int) -> Selection | None:
    """Lucene holds -0.0 to be less than 0.0."""
    is_floating = pa.types.is_floating(mapped.arrow)
    convert: Any = str if mapped.type == "unsigned_long" else lambda value: value
    match leaf:
        # The index with the narrowest type refuses a number that it cannot hold.
        case In(_, numbers) if mapped.narrowest and not _all_fit(numbers, mapped.narrowest):
            return None
        case Compare(_, _, value) if mapped.narrowest and not _all_fit((value,), mapped.narrowest):
            return None
        case In(_, values):
            zeros = (0.0, -0.0) if is_floating and 0 in values else ()
            return Selection(terms(name, map(convert, values + zeros), most_terms))
        case Compare(_, operator, value) if mapped.type != "boolean":
            if is_floating and value == 0:
                value = -0.0 if operator in ("<", ">=") else 0.0
            return Selection({"range": {name: {_BOUNDS[operator]: convert(value)}}})
    return None


def _all_fit(numbers: tuple[Any, ...], of: str) -> bool:
    return all(abs(number) < 2 ** (INTEGERS[of].bit_width - 1) for number in numbers)


def _time(leaf: Leaf, mapped: Mapped, name: str) -> Selection | None:
    """Only `gt` and `lte` stay right when an index of milliseconds drops a bound's nanoseconds."""

    def within(**bounds: int) -> Json:
        spelled = {key: f"{np.datetime64(ns, 'ns')}Z" for key, ns in bounds.items()}
        return {"range": {name: spelled | {"format": DATE_FORMAT}}}

    match leaf:
        case In(_, values) if len(values) <= _MOST_TIMES:
            times = cast(tuple[int, ...], values)
            query = any_of(*(within(gt=time - 1, lte=time) for time in times))
        case Compare(_, operator, int(time)):
            times = (time,)
            bound = time - (operator in ("<", ">="))
            query = within(gt=bound) if ">" in operator else within(lte=bound)
        case _:
            return None
    # `date_nanos` refuses a bound before 1970.
    return Selection(query) if mapped.type == "date" or min(times, default=1) > 0 else None


def _canonical_address(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    is_respelled = isinstance(address, IPv6Address) and (address.ipv4_mapped or address.scope_id)
    return str(address) == text and not is_respelled


def _address(leaf: Leaf, name: str, most_terms: int) -> Selection | None:
    ipv6 = all_of(exists(name), none_of({"term": {name: _IPV4}}))
    match leaf:
        case In(_, values):
            valid = filter(_canonical_address, cast(tuple[str, ...], values))
            return Selection(terms(name, valid, most_terms))
        case Match(_, Phrase(terms=parts)) if parts:
            if not all(re.fullmatch("[0-9a-f?]{0,4}", part.replace("*", "")) for part in parts):
                return Selection(NONE)
            if _canonical_address(".".join(parts)):
                return Selection({"term": {name: ".".join(parts)}}, ipv6)
            if re.search("[a-f]|[0-9]{4}", ".".join(parts)):
                return Selection(NONE, ipv6)
    return None


def _string(leaf: Leaf, mapped: Mapped, indices: IndexSet, *, is_array: bool) -> Selection | None:
    if isinstance(leaf, Match) and leaf.phrase.terms:
        text, is_wide = leaf.phrase.text, len(leaf.fields) > _MOST_EXACT_FIELDS
        if indices.uses_own_analyzers and mapped.analyzed and not has_wildcard(text):
            return Selection({"match_phrase": {mapped.analyzed: text}})
        if is_wide:
            hint = _holding(leaf.phrase.terms, mapped, is_array=is_array, most=1)
            return None if hint == ALL else Selection(NONE, hint)
        if mapped.words:
            return words.in_standard_tokens(
                mapped.words, leaf.phrase, has_positions=mapped.has_positions
            )
    if mapped.whole and (found := _whole(leaf, mapped.whole, indices.most_terms)):
        hidden = overlong(mapped, mapped.whole, is_array=is_array)
        if isinstance(leaf, In) and all(_fits(str(v), mapped.longest) for v in leaf.values):
            hidden = NONE
        if hidden != NONE and mapped.words:
            hidden = all_of(hidden, _hint(leaf, mapped, is_array=is_array))
        return Selection(found.certain, any_of(found.doubtful, hidden))
    hint = _hint(leaf, mapped, is_array=is_array)
    return None if hint == ALL else Selection(NONE, hint)


def _fits(value: str, longest: int | None) -> bool:
    """`ignore_above` counts as Java does."""
    return longest is None or len(value.encode("utf-16-le")) <= 2 * longest


def _hint(leaf: Leaf, mapped: Mapped, *, is_array: bool) -> Json:
    """A superset of the values that pass a test of the whole, from the words that they hold."""
    if isinstance(leaf, In):
        is_short = all(len(str(value)) <= _LONGEST_HINT for value in leaf.values)
        if not (mapped.words and is_short and len(leaf.values) <= _MOST_HINTS):
            return ALL
        each = {"operator": "and", "zero_terms_query": "all"}
        return any_of(*({"match": {mapped.words: {"query": v, **each}}} for v in leaf.values))
    from opsql.connectors.store.clues import clues_for

    clues = clues_for(leaf)
    if clues is None or len(clues) > _MOST_HINTS:
        return ALL
    spelled = ([term for phrase in phrases for term in phrase.terms] for phrases in clues)
    return any_of(*(_holding(terms, mapped, is_array=is_array, most=2) for terms in spelled))


def _holding(spelled: Sequence[str], mapped: Mapped, *, is_array: bool, most: int) -> Json:
    if mapped.words:
        return words.perhaps_in_standard_tokens(mapped.words, spelled, most)
    if mapped.whole:
        hidden = overlong(mapped, mapped.whole, is_array=is_array)
        return any_of(words.perhaps_in_whole_values(mapped.whole, spelled, most), hidden)
    return ALL


def _whole(leaf: Leaf, name: str, most_terms: int) -> Selection | None:
    match leaf:
        case Exists():
            return Selection(exists(name))
        case In(_, values):
            return Selection(terms(name, values, most_terms))
        case Compare(_, operator, str(value)) if len(value.encode()) <= _LONGEST_PATTERN:
            return Selection({"range": {name: {_BOUNDS[operator]: value}}})
        case Like(_, pattern):
            return _wildcard(name, LIKE_PIECE.findall(pattern), {"%": "*", "_": "?"})
        case Match(_, phrase) if phrase.terms:
            found = words.in_whole_values(name, phrase)
            return None if found == UNKNOWN else found
        case Match(_, phrase):
            pieces = re.findall(r"(?s)\\[*?\\]|.", phrase.text)
            return _wildcard(name, ["*", *pieces, "*"], {"*": "*", "?": "?"})
    return None


def _wildcard(name: str, pieces: list[str], signs: Mapping[str, str]) -> Selection | None:
    spelled = [signs.get(piece) or re.sub(r"[*?\\]", r"\\\g<0>", piece[-1]) for piece in pieces]
    too_complex = "*" in spelled and spelled.count("?") > _MOST_SINGLE_WILDCARDS
    if too_complex or len("".join(spelled).encode()) > _LONGEST_PATTERN:
        return None
    return Selection({"wildcard": {name: {"value": "".join(spelled)}}})
