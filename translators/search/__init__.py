"""The search language, translated into SQL in Trino's dialect."""

from opsql.translators.search.context import SearchContext, Translation
from opsql.translators.search.pipeline import required_phrases, translate_search

__all__ = ["SearchContext", "Translation", "required_phrases", "translate_search"]
