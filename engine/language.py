"""Tells SQL from a search."""

import re
from difflib import get_close_matches
from typing import Literal

from opsql.errors import TextError

Language = Literal["sql", "search"]

QUERY_KEYWORDS = frozenset({"SELECT", "WITH", "VALUES"})
_KEYWORDS = QUERY_KEYWORDS.union(
    ("ALTER", "CREATE", "DELETE", "DESC", "DESCRIBE", "DROP", "EXPLAIN", "INSERT"),
    ("MERGE", "SET", "SHOW", "TRUNCATE", "UPDATE", "USE"),
)
SPACE = r"(?:\s|--[^\n]*+|/\*(?s:.*?)\*/)"
# `delete=true`, `use:x` and `show-all` are the start of a search.
_FIRST_WORD = re.compile(rf"(?:{SPACE}|\()*+([A-Za-z]++)(?![\w=:<>!.]|-\w)")
_LONGEST_KEPT = 10_000
_DELETE = re.compile(rf"(?i)\bdelete{SPACE}++from{SPACE}*+[\w.\"-]*")


def sql_keyword(text: str) -> str | None:
    """The keyword of the SQL statement that the text opens with, if it does."""
    found = _FIRST_WORD.match(text)
    word = found[1].upper() if found else None
    return word if word in _KEYWORDS else None


def misspelt_sql(text: str) -> TextError | None:
    """A better complaint about a text that failed as a search, if it was likely meant as SQL."""
    found = _FIRST_WORD.match(text)
    if found and not re.search(r"(?i)\b(source|index)\s*=", text):
        for keyword in get_close_matches(found[1].upper(), _KEYWORDS, n=1, cutoff=0.74):
            reason = f"unexpected '{found[1]}'; did you mean {keyword}?"
            return TextError(reason, text, found.start(1))
    return None


def without_secrets(text: str) -> str:
    """For a log or a history. What a DELETE looks for is often a leaked secret."""
    text = text[:_LONGEST_KEPT]
    if found := _DELETE.search(text):
        return f"{text[: found.end()]} ..."
    return "DELETE ..." if sql_keyword(text) == "DELETE" else text
