"""Reads statements from a terminal, with history, colours and completion."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import platformdirs
import pyarrow as pa
from cachetools.func import ttl_cache
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer, PygmentsLexer
from pygments.lexer import RegexLexer, bygroups
from pygments.lexers.sql import SqlLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String, Text

from opsql.engine.language import sql_keyword, without_secrets
from opsql.errors import Error
from opsql.interfaces.completion import Names, complete
from opsql.interfaces.formats.cells import printable
from opsql.interfaces.shell.display import Display
from opsql.interfaces.shell.shell import COMMANDS, Shell
from opsql.interfaces.shell.statements import is_complete
from opsql.interfaces.terminal import say

_NAMES_SECONDS = 10


class _SearchLexer(RegexLexer):
    flags = re.IGNORECASE | re.MULTILINE
    tokens = {  # noqa: RUF012
        "root": [
            (r"(?<!\S)//.*", Comment),
            (r"(\|)(\s*)(\w*)", bygroups(Operator, Text, Keyword)),  # type: ignore[no-untyped-call]
            (r""""(\\.|[^"\\])*"?|'(\\.|[^'\\])*'?""", String),
            (r"(and|or|not|in|by|as|source|earliest|latest)\b", Keyword),
            (r"\w+(?=\()", Name.Function),
            (r"\d[\d.]*\b", Number),
            (r"\w+|\s+|.", Text),
        ]
    }


class _EitherLexer(Lexer):
    def __init__(self) -> None:
        self._sql, self._search = PygmentsLexer(SqlLexer), PygmentsLexer(_SearchLexer)

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        return (self._sql if sql_keyword(document.text) else self._search).lex_document(document)


class _Completer(Completer):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self.run = ttl_cache(ttl=_NAMES_SECONDS)(self._run)

    def _run(self, sql: str) -> pa.Table:
        return self._shell.connection.execute(sql).fetch_arrow_table()

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text, cursor = document.text, document.cursor_position
        if re.fullmatch(r"\\\w*", text):
            fitting = (name for name in COMMANDS if name.startswith(text[1:]))
            yield from (Completion(name, 1 - len(text)) for name in fitting)
            return
        spelled = re.sub(r"^\\d ", "DESCRIBE ", text)
        cursor += len(spelled) - len(text)
        start, found = complete(spelled, cursor, Names(self.run))
        for word, kind, detail in found if event.completion_requested or start < cursor else ():
            if printable(word) == word:
                yield Completion(word, start - cursor, display_meta=(detail or kind)[:60])


class _History(FileHistory):
    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        super().__init__(file)

    def store_string(self, string: str) -> None:
        super().store_string(without_secrets(string))


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline()

    keys.add("escape", "enter")(lambda event: event.current_buffer.newline())
    return keys


def converse(shell: Shell) -> None:
    completer = _Completer(shell)
    session: PromptSession[str] = PromptSession(
        multiline=True,
        prompt_continuation=lambda width, *_: "... ".rjust(width),
        history=_History(platformdirs.user_state_path("opsql") / "history"),
        lexer=_EitherLexer(),
        completer=ThreadedCompleter(completer),
        key_bindings=_keys(),
    )
    shell.show = Display(shell).show
    shell.shows_timing = shell.uses_pager = True
    say(r"Type a search or SQL. \help says more, and Ctrl-D leaves.")
    while not shell.has_quit:
        try:
            shell.run_script(session.prompt(partial(_prompt, shell)))
        except EOFError:
            return
        except KeyboardInterrupt:
            continue
        except (Error, OSError) as error:
            say("\n".join(map(printable, f"error: {error}".split("\n"))))
        completer.run.cache_clear()


def _prompt(shell: Shell) -> str:
    session = shell.connection.session
    place = f"{session.catalog}.{session.schema}"
    return "opsql> " if place == "ledger.default" else f"opsql:{printable(place)}> "
