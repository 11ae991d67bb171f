"""What a scan means, row by row in plain Python, to check the vectorised answers against."""

import math
import operator
import re
import unicodedata
from fnmatch import fnmatchcase
from functools import cache, cmp_to_key

import pyarrow as pa

from opsql.connectors.predicates import And, Compare, Exists, In, Like, Match, Not, Or, Regex

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@cache
def words(text, extra=""):
    """The token rule, from Unicode's own tables."""
    found = [""]
    for character in text:
        if unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA")):
            found += [character, ""]
        elif unicodedata.category(character)[0] in "LN" or character in extra:
            found[-1] += character.lower()
        else:
            found.append("")
    return [word for word in found if word]


@cache
def holds_phrase(value, phrase):
    wanted, tokens = words(phrase, "*?"), words(value)
    if not words(phrase):
        return phrase in value
    return any(
        all(map(fnmatchcase, tokens[start : start + len(wanted)], wanted, strict=False))
        for start in range(len(tokens) - len(wanted) + 1)
    )


def _passes(leaf, value):
    match leaf:
        case _ if value is None:
            return False
        case _ if isinstance(value, list):
            return any(_passes(leaf, element) for element in value)
        case Exists():
            return True
        case In(_, values):
            return value in values
        case Compare(_, sign, bound):
            return _OPERATORS[sign](value, bound)
        case Like(_, pattern):
            pieces = re.findall(r"\\.|.", pattern, re.DOTALL)
            spelled = ({"%": ".*", "_": "."}.get(p) or re.escape(p[-1]) for p in pieces)
            return bool(re.fullmatch("".join(spelled), value, re.DOTALL))
        case Regex(_, pattern):
            return bool(re.search(pattern, value, re.ASCII))
        case Match(_, phrase):
            return holds_phrase(value, phrase.text)


def chooses(predicate, row):
    match predicate:
        case And(operands):
            return all(chooses(operand, row) for operand in operands)
        case Or(operands):
            return any(chooses(operand, row) for operand in operands)
        case Not(operand):
            return not chooses(operand, row)
        case Match(fields):
            return any(_passes(predicate, row.get(field)) for field in fields)
    return _passes(predicate, row.get(predicate.field))


def _key(key, row):
    if isinstance(key, str):
        return row.get(key)
    time = row.get(key.field)
    return None if time is None else time - (time - key.origin_ns) % key.width_ns


def _aggregate(wanted, rows):
    values = [1 if wanted.field is None else row.get(wanted.field) for row in rows]
    values = [value for value in values if value is not None]
    if wanted.function == "count":
        return len(values)
    return {"sum": sum, "min": min, "max": max}[wanted.function](values) if values else None


def _compare(order, left, right):
    for key in order:
        a, b = left.get(key.field), right.get(key.field)
        if (a is None) != (b is None):
            return -1 if (a is None) == key.nulls_first else 1
        a, b = ((True, 0) if v != v else (False, v) for v in (a, b))
        if a != b:
            return -1 if (a < b) != key.descending else 1
    return 0


def expected(scan, rows):
    """`rows` are dicts, with times as epoch nanoseconds."""
    rows = [row for row in rows if all(chooses(f, row) for f in scan.filters)]
    if scan.grouping is not None:
        groups = {} if scan.grouping.keys else {(): []}
        for row in rows:
            groups.setdefault(tuple(_key(k, row) for k in scan.grouping.keys), []).append(row)
        aggregates = scan.grouping.aggregates
        return [(*key, *(_aggregate(a, held) for a in aggregates)) for key, held in groups.items()]
    rows.sort(key=cmp_to_key(lambda left, right: _compare(scan.order, left, right)))
    return [tuple(row.get(name) for name in scan.columns) for row in rows[: scan.limit]]


def tuples(batches):
    """Arrow's answer in the form that `expected` gives."""
    rows = []
    for batch in batches:
        columns = [c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in batch]
        rows += (
            zip(*(c.to_pylist() for c in columns), strict=True) if columns else [()] * len(batch)
        )
    return rows


def canonical(rows):
    """Comparable whatever the type of a number, and even with NaN."""

    def spelled(value):
        if isinstance(value, float):
            return int(value) if math.isfinite(value) and value == int(value) else repr(value)
        return int(value) if hasattr(value, "as_tuple") else value

    return [repr(tuple(map(spelled, row))) for row in rows]
