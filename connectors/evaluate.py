"""Answers a scan from rows in memory. This is what the contract's requests mean."""

import re
from collections.abc import Generator, Iterable, Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors import aggregation, ranking
from opsql.connectors.contract import Scan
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
    Regex,
    Value,
)
from opsql.errors import ProgrammingError
from opsql.schema import TIME_TYPE, TableSchema
from opsql.types import batch_of, string_buffers

_COMPARISONS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
LIKE_PIECE = re.compile(r"\\.|.", re.DOTALL)


def answer(
    scan: Scan, schema: TableSchema, batches: Iterable[pa.RecordBatch]
) -> Generator[pa.RecordBatch]:
    """The batches have the table's types. A column that one lacks is null there."""
    if scan.grouping is not None:
        rows = chosen_rows(scan.filters, scan.grouping.fields, schema, batches)
        partials = (aggregation.group(scan.grouping, batch) for batch in rows)
        yield from aggregation.merge(scan, schema, partials).to_batches()
        return
    names = list(dict.fromkeys([*scan.columns, *(key.field for key in scan.order)]))
    rows = chosen_rows(scan.filters, names, schema, batches)
    if scan.limit is not None:
        rows = ranking.first_rows(rows, scan.order, scan.limit)
    for batch in rows:
        yield batch.select(scan.columns)


def chosen_rows(
    filters: tuple[Predicate, ...],
    names: Iterable[str],
    schema: TableSchema,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    wanted = pa.schema((name, schema.by_name[name].type) for name in names)
    plain = tuple(f for f in filters if isinstance(f, In | Compare | Exists))
    stages = [And(stage) for stage in (plain, tuple(f for f in filters if f not in plain)) if stage]
    for batch in batches:
        for stage in stages:
            batch = batch.filter(selects(stage, batch))
        if batch.num_rows:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            yield batch_of(wanted, columns, batch.num_rows)


def selects(predicate: Predicate, batch: pa.RecordBatch) -> pa.BooleanArray:
    """True or false for each row, never null."""
    match predicate:
        case And(operands):
            masks = (selects(operand, batch) for operand in operands)
            return reduce(pc.and_, masks, pa.repeat(True, batch.num_rows))
        case Not(operand):
            return pc.invert(selects(operand, batch))
        case Or(operands):
            masks = (selects(operand, batch) for operand in operands)
        case _:
            names = predicate.fields if isinstance(predicate, Match) else (predicate.field,)
            places = map(batch.schema.get_field_index, names)
            masks = (leaf_selects(predicate, batch.column(at)) for at in places if at >= 0)
    return reduce(pc.or_, masks, pa.repeat(False, batch.num_rows))


def leaf_selects(leaf: Leaf, values: pa.Array) -> pa.BooleanArray:
    if values.null_count == len(values):
        return pa.repeat(False, len(values))
    if pa.types.is_list(values.type):
        holders = pc.list_parent_indices(values).filter(leaf_selects(leaf, values.flatten()))
        return pc.is_in(pa.arange(0, len(values)), holders)
    found = _test(leaf, values)
    return found.fill_null(False) if found.null_count else found


def _test(leaf: Leaf, values: pa.Array) -> pa.BooleanArray:
    match leaf:
        case Exists():
            return values.is_valid()
        case In(_, (value,)):
            return pc.equal(values, _typed((value,), values.type)[0])
        case In(_, wanted):
            # A set tells the two zeros apart.
            zeros = (0.0, -0.0) if pa.types.is_floating(values.type) and 0 in wanted else ()
            return pc.is_in(values, _typed(wanted + zeros, values.type))
        case Compare(_, operator, value):
            return _COMPARISONS[operator](values, _typed((value,), values.type)[0])
        case Like(_, pattern):
            return _search(values, _like_regex(pattern))
        case Regex(_, pattern):
            return _search(values, pattern)
        case Match(_, phrase):
            is_ascii = string_buffers(values)[0].max(initial=0) < 0x80
            return _search(values, phrase.ascii_regex if is_ascii else phrase.regex)


def _typed(values: tuple[Value, ...], data_type: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(data_type) and data_type.unit != "ns":
        per_unit = pa.scalar(1, data_type).cast(TIME_TYPE).value
        return pa.array([value // per_unit for value in values], data_type)
    return pa.array(values, data_type)


def _like_regex(pattern: str) -> str:
    wildcards = {"%": ".*", "_": "."}
    pieces = LIKE_PIECE.findall(pattern)
    return "(?s)^" + "".join(wildcards.get(p, rf"\x{{{ord(p[-1]):x}}}") for p in pieces) + "$"


def _search(values: pa.Array, pattern: str) -> pa.BooleanArray:
    try:
        return pc.match_substring_regex(values, pattern)
    except pa.ArrowInvalid as error:
        raise ProgrammingError(str(error)) from None
