"""Regexes and grok patterns as functions."""

from itertools import islice
from typing import Any

import polars as pl

from opsql.engine.pipeline import matching, values
from opsql.engine.pipeline.arguments import converter
from opsql.engine.pipeline.calls import Partly, Scalar, on_text
from opsql.engine.pipeline.events import Expression
from opsql.engine.pipeline.regexes import Regex, expand_grok
from opsql.engine.pipeline.values import NONE, Constant
from opsql.engine.pipeline.words import form, scalar
from opsql.errors import ProgrammingError


@scalar()
def grok(pattern: str, escape: bool = False, extend: dict[str, str] | None = None) -> str:
    return expand_grok(pattern, extend, escape)


@on_text
def _match_columns(text: pl.Series, pattern: Regex, full: bool = False) -> Partly | None:
    if pattern.linear is None:
        return None
    found = text.str.contains(rf"\A{pattern.linear}\z" if full else pattern.linear)
    return Partly(found, pattern.unsure(text))


@scalar(kernel=_match_columns)
def regex_match(value: str, pattern: Regex, full: bool = False) -> bool:
    return bool(pattern.fullmatch(value) if full else pattern.search(value))


def _group_number(pattern: Regex, gi: int | None) -> int:
    if gi is not None and not 0 <= gi < pattern.groups:
        raise ProgrammingError(f"the regex has no group {gi}, counting from 0")
    return 0 if gi is None else gi + 1


@on_text
def _select_columns(
    text: pl.Series, pattern: Regex, mi: int | None = None, gi: int | None = None
) -> Partly | None:
    if pattern.linear is None or mi or not 0 <= (gi or 0) < pattern.groups + (gi is None):
        return None
    return Partly(
        text.str.extract(pattern.linear, _group_number(pattern, gi)), pattern.unsure(text)
    )


@scalar(kernel=_select_columns)
def regex_select(value: str, pattern: Regex, mi: int | None = None, gi: int | None = None) -> Any:
    number = _group_number(pattern, gi)
    match = next(islice(pattern.finditer(value), mi or 0, None), None)
    return match and match[number]


@on_text
def _findall_columns(text: pl.Series, pattern: Regex) -> Partly | None:
    if pattern.linear is None or pattern.groups or pattern.matches_nothing:
        return None
    return Partly(text.str.extract_all(pattern.linear), pattern.unsure(text))


@scalar(kernel=_findall_columns)
def regex_findall(value: str, pattern: Regex) -> list[Any]:
    matches = pattern.finditer(value)
    if pattern.groups > 1:
        return [match.groups("") for match in matches]
    return [match[pattern.groups] or "" for match in matches]


@on_text
def _replace_columns(text: pl.Series, pattern: Regex, replace: str, count: int) -> Partly | None:
    if pattern.linear is None or pattern.matches_nothing or count not in (0, 1):
        return None
    template = matching.replacement(pattern.template(replace))
    substitute = text.str.replace if count else text.str.replace_all
    return Partly(substitute(pattern.linear, template), pattern.unsure(text))


def _replace(value: str, pattern: Regex, replace: str, count: int) -> str:
    template = pattern.template(replace)
    return pattern.sub(lambda match: matching.fill(template, match), value, max(count, 0))


@form()
def regex_replace(
    value: Expression, pattern: Expression, replace: Expression = NONE, count: int = 0
) -> Expression:
    if isinstance(replace, Constant):
        replace = Constant(values.to_text("" if replace.value is None else replace.value))
    if isinstance(pattern, Constant) and pattern.value is not None:
        pattern = Constant(converter(Regex)(pattern.value))
        if isinstance(replace, Constant):
            pattern.value.template(replace.value)
    return Scalar(_replace, _replace_columns)(value, pattern, replace, Constant(count))


@scalar()
def regex_split(value: str, pattern: Regex, maxsplit: int = 0) -> list[str]:
    return pattern.split(value, maxsplit)
