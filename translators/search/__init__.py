"""The search language, translated into SQL in Trino's dialect."""

from sqlglot import exp

from opsql.translators.search.context import SearchContext, Translation
from opsql.translators.search.pipeline import required_phrases, translate_search

__all__ = ["SearchContext", "Translation", "required_phrases", "translate", "translate_search"]


def translate(text: str, context: SearchContext) -> exp.Query:
    return translate_search(text, context).query
