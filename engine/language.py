"""Tells SQL from a search."""

import re
from typing import Literal

Language = Literal["sql", "search"]

QUERY_KEYWORDS = frozenset({"SELECT", "WITH", "VALUES"})
_KEYWORDS = QUERY_KEYWORDS.union(
    ("ALTER", "CREATE", "DELETE", "DESC", "DESCRIBE", "DROP", "EXPLAIN", "INSERT"),
    ("MERGE", "SET", "SHOW", "TRUNCATE", "UPDATE", "USE"),
)
SPACE = r"(?:\s|--[^\n]*+|/\*(?s:.*?)\*/)"
# `delete=true`, `use:x` and `show-all` are the start of a search.
_FIRST_WORD = re.compile(rf"(?:{SPACE}|\()*+([A-Za-z]++)(?![\w=:<>!.]|-\w)")


def sql_keyword(text: str) -> str | None:
    """The keyword of the SQL statement that the text opens with, if it does."""
    found = _FIRST_WORD.match(text)
    word = found[1].upper() if found else None
    return word if word in _KEYWORDS else None
