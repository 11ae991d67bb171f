"""JSON, XML, lists, dicts and tables. No function changes the value that it is given."""

import csv
import io
from typing import Any

from opsql.engine.pipeline import documents
from opsql.engine.pipeline.arguments import Character, Names, Table, pairs_of
from opsql.engine.pipeline.documents import JmesPath
from opsql.engine.pipeline.functions.logic import items_at
from opsql.engine.pipeline.words import scalar
from opsql.errors import DataError


@scalar()
def json_parse(value: Any, default: Any = None, restrict: bool = False) -> Any:
    try:
        document = documents.load(value) if isinstance(value, str) else value
    except DataError:
        if restrict:
            raise
        return default
    return default if document is None else document


@scalar()
def json_select(value: Any, jmes: JmesPath, default: Any = None, restrict: bool = False) -> Any:
    document = json_parse(value, None, restrict)
    selected = None if document is None else jmes(document)
    return default if selected is None else selected


@scalar()
def xml_to_json(value: str) -> Any:
    import xmltodict

    return xmltodict.parse(value, disable_entities=True)


@scalar()
def lst_make(*items: Any) -> list[Any]:
    return list(items)


@scalar()
def tuple_make(*items: Any) -> tuple[Any, ...]:
    return items


@scalar()
def lst_insert(data: list[Any], index: int, *items: Any) -> list[Any]:
    return [*data[:index], *items, *data[index:]]


@scalar()
def lst_append(data: list[Any], *items: Any) -> list[Any]:
    return [*data, *items]


@scalar()
def lst_delete_at(data: list[Any], index: int) -> list[Any]:
    (rest := list(data)).pop(index)
    return rest


@scalar()
def lst_reverse(data: list[Any]) -> list[Any]:
    return data[::-1]


@scalar(kernel=items_at)
def lst_get(data: list[Any], index: int) -> Any:
    return data[index]


@scalar()
def dct_make(*pairs: Any) -> dict[Any, Any]:
    return dict(pairs_of(pairs, "a key and a value") if pairs else ())


@scalar()
def dct_update(data: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    return data | other


@scalar()
def dct_delete(data: dict[Any, Any], *keys: Any) -> dict[Any, Any]:
    return {key: value for key, value in data.items() if key not in keys}


@scalar()
def dct_keys(data: dict[Any, Any]) -> list[Any]:
    return list(data)


@scalar()
def dct_values(data: dict[Any, Any]) -> list[Any]:
    return list(data.values())


@scalar()
def dct_get(data: dict[Any, Any], key: Any, default: Any = None) -> Any:
    return data.get(key, default)


@scalar()
def tab_parse_csv(
    data: str,
    sep: Character = ",",
    quote: Character = '"',
    lstrip: bool = True,
    headers: Names | None = None,
    case_insensitive: bool = True,
) -> Table:
    lines = io.StringIO(data.removeprefix("\ufeff"), newline="")
    reader = csv.reader(lines, delimiter=sep, quotechar=quote, skipinitialspace=lstrip)
    rows = [row for row in reader if any(row)]
    names = headers or [name.strip() for name in (rows.pop(0) if rows else ())]
    if wide := next((row for row in rows if any(row[len(names) :])), None):
        raise DataError(f"a row has {len(wide)} cells, but there are {len(names)} headers")
    columns = {
        name: [row[place] if place < len(row) else None for row in rows]
        for place, name in enumerate(names)
    }
    return Table(columns, case_insensitive)


@scalar()
def tab_to_dict(
    table: Table, key_field: Names, value_field: Names, key_join: str = ",", value_join: str = ","
) -> dict[str, str]:
    def joined(names: list[str], joiner: str) -> list[str]:
        rows = zip(*map(table.column, names), strict=True)
        return [joiner.join(cell or "" for cell in row) for row in rows]

    return dict(zip(joined(key_field, key_join), joined(value_field, value_join), strict=True))
