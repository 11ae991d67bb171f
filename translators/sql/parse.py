"""Text to a sqlglot tree, with Trino's reading where sqlglot has another."""

import logging
import re
from difflib import get_close_matches
from itertools import pairwise

from sqlglot import exp
from sqlglot.dialects.trino import Trino
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from opsql.errors import ProgrammingError, TextError

MAX_QUERY_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_CLAUSES = 2000
TOO_DEEP = "the query is nested too deeply"

_DIALECT = Trino()
_KNOWN_FUNCTIONS = frozenset(Trino.Parser.FUNCTIONS)
# sqlglot's own switch for leaving a call as it was written, with its name and argument order.
_AS_WRITTEN = exp.SQLGLOT_ANONYMOUS
_PARAMETER = "\0"
_OPENERS = frozenset({TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.CASE})
_CLOSERS = frozenset({TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.END})
_PREFIXES = frozenset({TokenType.NOT, TokenType.DASH, TokenType.PLUS})
# The words at which sqlglot can recurse without a bracket.
_CLAUSES = frozenset({"SELECT", "FROM", "WITH", "JOIN", "STRAIGHT_JOIN", "DESC", "DESCRIBE"})
_PREFIX_WORDS = frozenset({"ANY", "ARRAY", "CONNECT_BY_ROOT", "IF", "INTERVAL"})
_OPERAND_STARTS = frozenset({TokenType.L_BRACKET, TokenType.STRING})
_FOREIGN = frozenset(
    TokenType[name]
    for name in "AMP CARET COLON DCOLON L_BRACE PARAMETER PIPE PIPE_GT TILDE HASH ILIKE".split()
)
_TYPE_WORDS = frozenset(Trino.Parser.TYPE_TOKENS)
_TIME_TYPES = frozenset({TokenType.DATE, TokenType.TIME, TokenType.TIMESTAMP})
_HINTS = {
    "@": '; a name like "@timestamp" needs double quotes',
    "`": "; names are quoted with double quotes",
    "::": "; write CAST(value AS type)",
    "ILIKE": "; write lower(value) LIKE 'pattern'",
}
# Other dialects reserve these, but to Trino they are names.
_NOT_KEYWORDS = frozenset(
    TokenType[name] for name in "DIV GLOB ISNULL NOTNULL RETURNING RLIKE ROLLBACK XOR".split()
)
_CLAUSE_WORDS = frozenset({TokenType.LIMIT, TokenType.LOCK, TokenType.OFFSET, TokenType.WINDOW})
_DOUBTFUL_KEYWORDS = _NOT_KEYWORDS | _CLAUSE_WORDS | {TokenType.INTERVAL}
_INTEGER = re.compile(r"0[xX](_?[0-9a-fA-F])+|0[oO](_?[0-7])+|0[bB](_?[01])+")
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*\.?(\d+(_\d+)*)?|\.\d+(_\d+)*)")
_SIGN_AFTER_EXPONENT = re.compile(r"([\d.][eE]\d+)[+-](?=\d)")
_WORD = re.compile(r"[\w.]+")
_LEXEMES = re.compile(r"""--.*|/\*(?s:.*?)\*/|'[^']*'|"[^"]*"|(/\*|['"])""")
_KEYWORDS = """SELECT FROM WHERE GROUP ORDER HAVING LIMIT OFFSET JOIN INNER LEFT RIGHT FULL CROSS
    UNION INTERSECT EXCEPT DISTINCT BETWEEN LIKE CASE WHEN THEN ELSE WITH VALUES OVER PARTITION
    DESC INSERT CREATE DELETE DROP TABLE SHOW DESCRIBE EXPLAIN INTERVAL USING AND""".split()

# It logs a warning for each statement that it hands back unparsed, such as SHOW.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def parse(text: str) -> exp.Expr:
    """One statement. Each `?` is a `Placeholder` with its position, counted from 0."""
    if len(text) > MAX_QUERY_CHARACTERS:
        raise ProgrammingError(f"the query is longer than {MAX_QUERY_CHARACTERS:,} characters")
    try:
        tokens = _tokenize(text)
    except TokenError:
        unclosed = next((m.start() for m in _LEXEMES.finditer(text) if m[1]), None)
        if unclosed is None:
            raise TextError("the query holds a malformed literal", text, 0) from None
        raise TextError("this quote or comment is never closed", text, unclosed) from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise ProgrammingError("the query is empty")
    _limit_clauses(tokens, text)
    reader = _Reader(text)
    for index, token in enumerate(tokens):
        is_name = token.token_type in _DOUBTFUL_KEYWORDS and _is_name(tokens, index)
        reader.add(_retag(token, TokenType.VAR, token.text) if is_name else token)
    # sqlglot backtracks, which on some text would take time without end.
    budget = 1000 + 10 * len(tokens)
    try:
        tree = next(iter(_DIALECT.parser(max_nodes=budget).parse(reader.tokens, text)), None)
    except ParseError as error:
        if "number of AST nodes" in str(error):
            raise ProgrammingError(TOO_DEEP) from None
        raise _syntax_error(error, tokens, text) from None
    except RecursionError:
        raise ProgrammingError(TOO_DEEP) from None
    except TypeError:
        # Compiled sqlglot raises this where it has built the wrong kind of node from bad text.
        raise TextError("this is not valid SQL", text, 0) from None
    if tree is None or isinstance(tree, exp.Alias | exp.Condition):
        raise _unexpected(tokens, 0, text)
    reader.finish(tree)
    return tree


def _tokenize(text: str) -> list[Token]:
    if not _SIGN_AFTER_EXPONENT.search(text):
        return _DIALECT.tokenize(text)
    # sqlglot reads 1e0+1 as one number, so it is shown a star in place of the sign.
    pieces = re.compile(f"{_LEXEMES.pattern}|{_SIGN_AFTER_EXPONENT.pattern}")
    tokens = _DIALECT.tokenize(pieces.sub(lambda m: m[2] + "*" if m[2] else m[0], text))
    signs = {"+": TokenType.PLUS, "-": TokenType.DASH}
    return [
        _retag(t, signs[sign], sign)
        if t.token_type is TokenType.STAR and (sign := text[t.start]) in signs
        else t
        for t in tokens
    ]


def _limit_clauses(tokens: list[Token], text: str) -> None:
    """sqlglot is compiled, so deep recursion would end the process instead of raising an error."""
    if len(tokens) <= MAX_CLAUSES:
        return
    count = 0
    for token, following in pairwise(tokens):
        word, kind = token.text.upper(), following.token_type
        if token.token_type not in (TokenType.STRING, TokenType.IDENTIFIER):
            count += word in _CLAUSES or (word in _PREFIX_WORDS and kind not in _OPERAND_STARTS)
        if count > MAX_CLAUSES:
            raise TextError(f"the query has over {MAX_CLAUSES:,} clauses", text, token.start)


class _Reader:
    """Checks the tokens, and retags those that sqlglot would misread."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[Token] = []
        self.parameters = 0
        self.has_subscripts = False
        self._time_literals: set[int] = set()
        """Where their strings start. sqlglot reads each as a cast, which means something else."""
        self._open: list[Token | None] = []
        """What stands before each bracket that is still open."""
        self._type_depth: int | None = None
        """How many brackets were open where the type that is being read began."""
        self._prefixes = 0
        self._read_until = -1

    def add(self, token: Token) -> None:
        if token.end < self._read_until:
            return
        kind = token.token_type
        previous = self.tokens[-1] if self.tokens else None
        if kind in _FOREIGN or (kind is TokenType.UNKNOWN and token.text == "`"):
            hint = _HINTS.get(token.text.upper(), "")
            raise TextError(f"unexpected '{token.text}'{hint}", self.text, token.start)
        if kind is not TokenType.STRING and _PARAMETER in token.text:
            raise TextError("a name cannot hold a NUL character", self.text, token.start)
        if kind is TokenType.SEMICOLON:
            raise TextError("only one statement can be run at a time", self.text, token.start)
        self._prefixes = self._prefixes + 1 if kind in _PREFIXES else 0
        if kind in _OPENERS:
            if previous and previous.token_type in _TYPE_WORDS and self._type_depth is None:
                # sqlglot would first try ROW(...) as a type, at each level of nesting anew.
                self.tokens[-1] = _retag(previous, TokenType.VAR, previous.text)
            self._open.append(previous)
        elif kind in _CLOSERS and self._open:
            self._close(token, self._open.pop())
        elif kind in (TokenType.ALIAS, TokenType.CREATE):
            self._note_types(kind)
        elif kind is TokenType.VALUES and _is_quantifier(self.tokens[-2:]):
            # sqlglot expects a SELECT here.
            lead = (TokenType.SELECT, TokenType.STAR, TokenType.FROM)
            self.tokens += [_retag(token, word, word.name) for word in lead]
        elif kind is TokenType.PLACEHOLDER:
            token = _retag(token, TokenType.IDENTIFIER, f"{_PARAMETER}{self.parameters}")
            self.parameters += 1
        elif kind is not TokenType.STRING and self.text[token.start].isdigit():
            token = self._number(token)
        elif kind is TokenType.STRING and previous and previous.token_type is TokenType.DECIMAL:
            if not _NUMBER.fullmatch(digits := token.text.strip()):
                raise TextError("this is not a decimal number", self.text, token.start)
            self.tokens.pop()
            token = _retag(token, TokenType.NUMBER, digits if "." in digits else digits + ".")
        elif kind is TokenType.STRING and previous and previous.token_type in _TIME_TYPES:
            self._time_literals.add(token.start)
        if len(self._open) + self._prefixes > MAX_NESTING:
            raise TextError(f"{TOO_DEEP} (over {MAX_NESTING} levels)", self.text, token.start)
        self.tokens.append(token)

    def _note_types(self, kind: TokenType) -> None:
        """Types follow the AS of a cast, and a CREATE up to its own AS."""
        caller = self._open[-1] if self._open else None
        if kind is TokenType.CREATE or (caller and caller.text.upper() in ("CAST", "TRY_CAST")):
            self._type_depth = len(self._open)
        elif not self._open:
            self._type_depth = None

    def _close(self, token: Token, before: Token | None) -> None:
        if len(self._open) < (self._type_depth or 0):
            self._type_depth = None
        if before is None:
            return
        if token.token_type is TokenType.R_PAREN and before.text.upper() in _KNOWN_FUNCTIONS:
            token.comments = [_AS_WRITTEN]
        elif token.token_type is TokenType.R_BRACKET and before.token_type is not TokenType.ARRAY:
            # sqlglot renumbers a lone subscript from 0, if it takes it for one of an array.
            self.has_subscripts = True
            self.tokens += [_retag(token, TokenType.COMMA, ","), _retag(token, TokenType.NULL, "")]

    def _number(self, token: Token) -> Token:
        word = _WORD.match(self.text, token.start)
        if word is None or (word.end() <= token.end + 1 and token.token_type is TokenType.NUMBER):
            return token
        self._read_until = word.end()
        if _INTEGER.fullmatch(word[0]):
            return _retag(token, TokenType.NUMBER, str(int(word[0], 0)))
        if _NUMBER.fullmatch(word[0]):
            return _retag(token, TokenType.NUMBER, word[0].replace("_", ""))
        reason = "a name that starts with a digit needs double quotes"
        raise TextError(reason, self.text, token.start)

    def finish(self, tree: exp.Expr) -> None:
        tree.meta["parameters"] = self.parameters
        if not (self.parameters or self.has_subscripts or self._time_literals):
            return
        for node in list(tree.find_all(exp.Bracket, exp.Column, exp.Cast)):
            if isinstance(node, exp.Cast):
                node.meta["is_literal"] = node.this.meta.get("start") in self._time_literals and (
                    isinstance(node.this, exp.Literal)
                )
            elif isinstance(node, exp.Bracket):
                node.set("expressions", node.expressions[:-1])
                node.set("offset", 1)
            elif node.name.startswith(_PARAMETER):
                placeholder = exp.Placeholder()
                placeholder.meta.update(node.this.meta, position=int(node.name[1:]))
                node.replace(placeholder)


def _is_name(tokens: list[Token], index: int) -> bool:
    """Logs have fields called `offset` and `interval`."""
    token, after = tokens[index], tokens[index + 1 : index + 3]
    if token.token_type in _CLAUSE_WORDS:
        return tokens[index - 1].token_type in (TokenType.GROUP_BY, TokenType.COMMA)
    if token.token_type is not TokenType.INTERVAL:
        return token.text.isidentifier()
    kinds = [following.token_type for following in after]
    is_literal = TokenType.NUMBER in kinds[:1] or (
        TokenType.STRING in (kinds[1:] if _PREFIXES.intersection(kinds[:1]) else kinds[:1])
    )
    is_type = [following.text.upper() for following in after[1:]] == ["TO"]
    return not (is_literal or is_type)


def _is_quantifier(tokens: list[Token]) -> bool:
    return "".join(token.text for token in tokens).upper() in ("ALL(", "ANY(", "SOME(", "EXISTS(")


def _retag(token: Token, kind: TokenType, text: str) -> Token:
    return Token(kind, text, token.line, token.col, token.start, token.end)


def _syntax_error(error: ParseError, tokens: list[Token], text: str) -> TextError:
    details = error.errors[0] if error.errors else {}
    place = (details.get("line"), details.get("col"))
    index = next((i for i, t in enumerate(tokens) if (t.line, t.col) == place), len(tokens) - 1)
    description = str(details.get("description", ""))
    if expected := re.fullmatch(r"Expect(?:ing|ed) ([()\]]|[A-Z ]+)(?: after \w+)?", description):
        at_end = index == len(tokens) - 1
        offset = tokens[index].end + 1 if at_end else tokens[index].start
        return _misspelling(tokens, index, text) or TextError(
            f"expected {expected[1].replace('TYPE', 'a type, such as VARCHAR')}", text, offset
        )
    if index == len(tokens) - 1 and not description.startswith("Invalid expression"):
        return TextError("the query ends too early", text, tokens[index].end + 1)
    return _unexpected(tokens, index, text)


def _unexpected(tokens: list[Token], index: int, text: str) -> TextError:
    token = tokens[index]
    word = text[token.start : token.end + 1][:40]
    return _misspelling(tokens, index, text) or TextError(f"unexpected '{word}'", text, token.start)


def _misspelling(tokens: list[Token], index: int, text: str) -> TextError | None:
    """A misspelt keyword reads as an alias, so the parser stops a word or two later."""
    for token in reversed(tokens[max(index - 2, 0) : index + 1]):
        if token.token_type is TokenType.VAR:
            for keyword in get_close_matches(token.text.upper(), _KEYWORDS, n=1, cutoff=0.74):
                if keyword in ("GROUP", "ORDER"):
                    keyword += " BY"
                reason = f"unexpected '{token.text}'; did you mean {keyword}?"
                return TextError(reason, text, token.start)
    return None
