"""Finds a search's words in the text that it matched."""

from collections.abc import Sequence
from typing import Any

from opsql.tokens import Phrase, is_unspaced, term_regex


def highlighter(phrases: Sequence[Phrase]) -> Any:
    """A compiled regex whose one group is the match, or None if nothing is looked for."""
    if not phrases:
        return None
    import regex

    def pattern(phrase: Phrase) -> str:
        # Unlike the phrase's own regex, this one takes in no character beside the words.
        if not (terms := phrase.terms):
            return str(regex.escape(phrase.text))
        letter = term_regex("?")
        words = r"[^\pL\pN]*".join(map(term_regex, terms))
        before = "" if is_unspaced(terms[0]) else f"(?<!{letter})"
        after = "" if is_unspaced(terms[-1]) else f"(?!{letter})"
        return f"{before}{words}{after}"

    return regex.compile(f"({'|'.join(map(pattern, phrases))})")
