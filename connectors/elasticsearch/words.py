"""The token rule, as regular expressions over the terms of an index.

The standard analyzer keeps `api.example.com` and `user_id` whole, so its own `match` would miss
`example` and `user`. What a term settles by its ASCII alone is certain; the rest is doubtful.
"""

import re
from collections.abc import Sequence

from opsql.connectors.elasticsearch.client import Json
from opsql.connectors.elasticsearch.queries import ALL, NONE, Selection, all_of, any_of, none_of
from opsql.tokens import Phrase, folding_to, has_wildcard

_LONGEST_REGEX = 1000
"""The default of `index.max_regex_length`."""
_MOST_SINGLE_WILDCARDS = 4
"""Each one after a star can double the automaton."""
_MOST_PIECES = 3

_BEYOND_ASCII = "\x80-\U0010ffff"
_LETTER = "[0-9A-Za-z]"
_SEPARATOR = f"[^0-9A-Za-z{_BEYOND_ASCII}]"
_MAYBE_LETTER = f"[0-9A-Za-z{_BEYOND_ASCII}]"
_MAYBE_SEPARATOR = "[^0-9A-Za-z]"
_NOT_ASCII = f".*[{_BEYOND_ASCII}].*"
# The standard analyzer cuts a token after 255 characters, wherever that falls. With a dot in
# place of the class, this would take every shard ten times as long to compile.
_CUT = "[!-~]{250}.*"
# It also parts Thai, Lao, Burmese and Khmer from a Latin word that they touch.
_PARTED_SCRIPTS = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff].*"
# Runs of these stay within one of its tokens, and each of the others is in some token.
_JOINED = "0-9a-z\xdf-\xf6\xf8-\u012f\u0131-\u024f\u03ac-\u03ce\u0430-\u045f\uac00-\ud7a3"
_KEPT = (
    "\u05d0-\u05ea\u0621-\u064a\u0904-\u0939\u0e01-\u0e30\u3041-\u3096\u30a1-\u30fa\u4e00-\u9fa5"
)
_ANALYZED_PIECE = re.compile(f"[{_JOINED}]+|[{_KEPT}]")


def _regexp(name: str, pattern: str) -> Json:
    return {"regexp": {name: {"value": pattern, "flags": "NONE"}}}


def screen(query: Json) -> Json:
    """A superset without the patterns that depend on a phrase, each a pass over all terms.

    What is left is the same for every phrase, so a cluster answers it from its cache.
    """
    match query:
        case {"regexp": fields}:
            is_constant = all(field["value"] in (_NOT_ASCII, _CUT) for field in fields.values())
            return query if is_constant else ALL
        case {"bool": {"filter": clauses}}:
            return all_of(*map(screen, clauses))
        case {"bool": {"should": clauses}}:
            return any_of(*map(screen, clauses))
        case {"bool": {"must_not": clauses}}:
            return none_of(any_of(*(clause for clause in clauses if screen(clause) == clause)))
    return query


def _fits(*patterns: str) -> bool:
    return all(len(pattern.encode("utf-16-le")) <= 2 * _LONGEST_REGEX for pattern in patterns)


def _any_case(char: str) -> str:
    if char.isascii():
        others = char.upper().replace(char, "") + {"k": "\u212a", "s": "\u017f"}.get(char, "")
    else:
        others = folding_to(char)
    return f"[{char}{others}]" if others else char


def _atoms(term: str, letter: str) -> list[str]:
    if not term.strip("*"):
        return [f"{letter}+"]
    wildcards = {"*": f"{letter}*", "?": letter}
    return [wildcards.get(char) or _any_case(char) for char in re.sub(r"\*+", "*", term)]


def _within_one_term(terms: Sequence[str], letter: str, separator: str) -> str:
    words = f"{separator}+".join("".join(_atoms(term, letter)) for term in terms)
    return f"(.*{separator})?{words}({separator}.*)?"


def _any_beginning(parts: Sequence[str]) -> str:
    return "(".join(parts) + ")?" * (len(parts) - 1)


def _is_plain(phrase: Phrase) -> bool:
    spelled = "".join(phrase.terms)
    return bool(spelled) and spelled.isascii() and spelled.count("?") <= _MOST_SINGLE_WILDCARDS


def _anywhere(pieces: Sequence[str], most: int) -> list[str]:
    longest = sorted(dict.fromkeys(pieces), key=len, reverse=True)[:most]
    return [f".*{''.join(map(_any_case, piece[:100]))}.*" for piece in longest]


def perhaps_in_whole_values(name: str, terms: Sequence[str], most: int = _MOST_PIECES) -> Json:
    """A superset of the values that hold these terms, from the longest pieces of them."""
    patterns = _anywhere(re.findall(r"[^*? ]+", " ".join(terms)), most)
    return all_of(*(_regexp(name, pattern) for pattern in patterns))


def perhaps_in_standard_tokens(name: str, terms: Sequence[str], most: int = _MOST_PIECES) -> Json:
    patterns = _anywhere(_ANALYZED_PIECE.findall(" ".join(terms)), most)
    return any_of(all_of(*(_regexp(name, p) for p in patterns)), _regexp(name, _CUT))


def in_whole_values(name: str, phrase: Phrase) -> Selection:
    if _is_plain(phrase):
        strict = _within_one_term(phrase.terms, _LETTER, _SEPARATOR)
        loose = _within_one_term(phrase.terms, _MAYBE_LETTER, _MAYBE_SEPARATOR)
        if _fits(strict, loose):
            doubtful = all_of(_regexp(name, _NOT_ASCII), _regexp(name, loose))
            return Selection(_regexp(name, strict), doubtful)
    return Selection(NONE, perhaps_in_whole_values(name, phrase.terms))


def in_standard_tokens(name: str, phrase: Phrase, *, has_positions: bool) -> Selection:
    spelled = " ".join(phrase.terms)
    phrases: list[Json] = []
    if has_positions and spelled and not _ANALYZED_PIECE.sub("", spelled).strip():
        texts = dict.fromkeys((phrase.text.lower(), spelled))
        phrases = [{"match_phrase": {name: text}} for text in texts if not has_wildcard(text)]
    unparted = none_of(_regexp(name, _PARTED_SCRIPTS))
    if _is_plain(phrase) and (found := _in_ascii_tokens(name, phrase.terms)):
        certain = any_of(found.certain, *(phrases if len(phrase.terms) > 1 else ()))
        return Selection(all_of(certain, unparted), found.doubtful)
    return Selection(
        all_of(any_of(*phrases), unparted), perhaps_in_standard_tokens(name, phrase.terms)
    )


def _in_ascii_tokens(name: str, terms: Sequence[str]) -> Selection | None:
    gap, start, end = (form.format(_MAYBE_SEPARATOR) for form in ("{}+", "(.*{})?", "({}.*)?"))
    atoms = [_atoms(term, _MAYBE_LETTER) for term in terms]
    words = ["".join(word) for word in atoms]
    strict = _within_one_term(terms, _LETTER, _SEPARATOR)
    loose = _within_one_term(terms, _MAYBE_LETTER, _MAYBE_SEPARATOR)
    # A phrase may run over several tokens: one ends with its first words, one opens with its last.
    head = tail = ""
    if len(words) > 1:
        head = start + _any_beginning([words[0], *(gap + word for word in words[1:-1])])
        head += f"{_MAYBE_SEPARATOR}*"
        tail = "(" * (len(words) - 2) + "".join(f"{word}{gap})?" for word in words[1:-1])
        tail = f"{_MAYBE_SEPARATOR}*{tail}{words[-1]}{end}"
    before_cut = start + _any_beginning([*atoms[0], f"{_MAYBE_SEPARATOR}.*"])
    if not _fits(strict, loose, head, tail, before_cut):
        return None
    cut = ALL if "*" in "".join(terms[1:]) else _regexp(name, before_cut)
    # The first test of each pair is the same for every phrase, so a cluster caches it.
    unusual = any_of(
        all_of(_regexp(name, _NOT_ASCII), _regexp(name, loose)), all_of(_regexp(name, _CUT), cut)
    )
    spread = all_of(_regexp(name, tail), _regexp(name, head)) if head else NONE
    return Selection(_regexp(name, strict), any_of(unusual, spread))
