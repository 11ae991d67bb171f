"""Reads whole lines of well-known formats, and sets the event's time from them."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.columns import TIME_FIELD
from opsql.engine.pipeline.events import Events, Expression, Mode, Step
from opsql.engine.pipeline.extraction import write_pairs
from opsql.engine.pipeline.matching import Found, every_match, first_match, without_rows
from opsql.engine.pipeline.regexes import compile_regex
from opsql.engine.pipeline.statements.patterns import typed
from opsql.engine.pipeline.times import as_seconds, check_fixed_zone
from opsql.engine.pipeline.values import NONE
from opsql.engine.pipeline.words import Site, statement
from opsql.errors import DataError, ProgrammingError, unknown_name

_Fields = dict[str, pl.Series]

# By number, each with its keyword and the words that RFC 5424 has for it.
_FACILITIES = {
    "kern": "kernel messages",
    "user": "user-level messages",
    "mail": "mail system",
    "daemon": "system daemons",
    "auth": "security/authorization messages",
    "syslog": "messages generated internally by syslogd",
    "lpr": "line printer subsystem",
    "news": "network news subsystem",
    "uucp": "UUCP subsystem",
    "cron": "clock daemon",
    "authpriv": "security/authorization messages",
    "ftp": "FTP daemon",
    "ntp": "NTP subsystem",
    "audit": "log audit",
    "alert": "log alert",
    "clock": "clock daemon",
    **{f"local{number}": f"local use {number} (local{number})" for number in range(8)},
}
_SEVERITIES = {
    "emerg": "Emergency: system is unusable",
    "alert": "Alert: action must be taken immediately",
    "crit": "Critical: critical conditions",
    "err": "Error: error conditions",
    "warning": "Warning: warning conditions",
    "notice": "Notice: normal but significant condition",
    "info": "Informational: informational messages",
    "debug": "Debug: debug-level messages",
}
_KLOG_LEVELS = {"I": "info", "W": "warning", "E": "error", "F": "fatal"}
_INTEGER_FIELDS = {"status", "bytes", "pid"}

_QUOTED = r'(?:[^"\\]|\\.)*'
_CONTENT = r"(?P<content>(?s:.*))"
_ISO_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[^ ]+"
_PRIORITY = r"<(?P<priority>[0-9]{1,3})>"
_SYSLOG = (
    rf"{_PRIORITY}1 (?P<time>[^ ]+) (?P<host>[^ ]+) (?P<program>[^ ]+) (?P<pid>[^ ]+) "
    rf'(?P<msgid>[^ ]+) (?P<structured_data>-|(?:\[(?:[^\]"]|"{_QUOTED}")*\])+)'
    rf"(?: \ufeff?{_CONTENT})?\Z",
    rf"(?:{_PRIORITY})?(?P<time>[A-Z][a-z][a-z] +[0-9]{{1,2}} [0-9:.]{{8,}}|{_ISO_TIME}) "
    r"(?:(?P<host>[^ ]*[^ :]) +)?(?:(?P<program>[^ :\[]+)(?:\[(?P<pid>[0-9]+)\])?:(?: |\Z))?"
    + _CONTENT,
)
_ACCESS = (
    r"(?P<client>[^ ]+) [^ ]+ (?P<user>[^ ]+) \[(?P<time>[^\]]+)\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>[0-9]{{3}}) (?P<bytes>[0-9]+|-)'
    rf'(?: "(?P<referrer>{_QUOTED})" "(?P<agent>{_QUOTED})")?'
)
_REQUEST = compile_regex(r"\A([A-Z]+) ([^ ]+)(?: (HTTP/[0-9.]+))?\Z")
_ERROR = (
    r"(?P<time>[0-9/]{10} [0-9:]{8}) \[(?P<level>[a-z]+)\] (?P<pid>[0-9]+)#[0-9]+: "
    rf"(?:\*[0-9]+ )?{_CONTENT}",
    r"\[(?P<time>[A-Z][a-z][a-z] [^\]]+)\] \[(?:(?P<module>[a-z0-9_]*):)?(?P<level>[a-z0-9]+)\] "
    r"(?:\[pid (?P<pid>[0-9]+)[^\]]*\] )?(?:\[client (?P<client>[^ ]+)\] )?" + _CONTENT,
)
_KLOG = (
    r"(?P<level>[IWEF])(?P<time>[0-9]{4} [0-9:.]+) +(?P<pid>[0-9]+) (?P<caller>[^ \]]+)\] ?"
    + _CONTENT
)
_CRI = rf"(?P<time>{_ISO_TIME}) (?P<stream>stdout|stderr) (?P<logtag>[FP][^ ]*) ?{_CONTENT}"
_CEF_HEADER = ("version", "vendor", "product", "product_version", "signature", "name", "severity")
_CEF = compile_regex(r"CEF: ?" + r"((?:[^|\\]|\\.)*)\|" * len(_CEF_HEADER) + "((?s:.*))")
_CEF_KEY = r"(?:\A| +)([\w.\[\]]+)="
_CEF_ESCAPES = {"\\\\": "\\", r"\|": "|", r"\=": "=", r"\n": "\n", r"\r": "\r"}


def _priorities(text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Int64, strict=False)
    return without_rows(
        numbers, values.rows_where(~numbers.is_between(0, 8 * len(_FACILITIES) - 1))
    )


@statement
def e_syslogrfc(
    field: str,
    rfc: Literal["SYSLOGRFC3164", "SYSLOGRFC5424"],
    fields_info: dict[str, str] | None = None,
    mode: Mode = "overwrite",
) -> Step:
    """The two RFCs number facilities and severities alike."""
    names = ("_facility_", "_severity_", "_facilitylabel_", "_severitylabel_")
    for old in fields_info or ():
        if old not in names:
            raise ProgrammingError(unknown_name("field", str(old), names))

    def step(events: Events) -> None:
        priority = _priorities(events.text(field))
        numbers = [priority // 8, priority % 8]
        tables = zip((_FACILITIES, _SEVERITIES), numbers, strict=True)
        labels = [pl.Series(list(table.values())).gather(number) for table, number in tables]
        for name, value in zip(names, numbers + labels, strict=True):
            events.write(str((fields_info or {}).get(name, name)), value, mode)
        events.count_unmatched(priority.is_not_null().to_numpy())

    return step


def _add_format(
    name: str,
    layouts: Sequence[str],
    refine: Callable[[_Fields, Events], None] | None = None,
    time_formats: Sequence[str] = (),
) -> None:
    """Each line takes the first layout that fits its start and has a time that can be read."""

    def build(
        field: str = "message",
        tz: Expression = NONE,
        prefix: str = "",
        mode: Mode = "fill-auto",
        *,
        site: Site,
    ) -> Step:
        reader = site.time_reader(time_formats, needs_offsets=False)
        regexes = [compile_regex(rf"\A{layout}") for layout in layouts]
        check_fixed_zone(tz)

        def step(events: Events) -> None:
            text, zones = events.text(field), tz(events)
            matched = np.zeros(len(events), bool)
            for regex in regexes:
                groups = first_match(regex, without_rows(text, np.flatnonzero(matched)), events)
                if groups[0].null_count() == len(events):
                    continue
                fields = {c.field: _without_dashes(groups[n]) for n, c in regex.captures.items()}
                times = reader.read(fields.pop("time"), zones, attempt := events.blank())
                events.failures |= {
                    row: e for row, e in attempt.failures.items() if not isinstance(e, DataError)
                }
                misfits = np.fromiter(attempt.failures, np.int64)
                if refine:
                    refine(fields, events)
                for key, value in fields.items():
                    kind = "int" if key in _INTEGER_FIELDS else "text"
                    events.write(prefix + key, typed(without_rows(value, misfits), kind), mode)
                events.write(TIME_FIELD, as_seconds(times, events))
                matched = matched | without_rows(groups[0], misfits).is_not_null().to_numpy()
            events.count_unmatched(matched)

        return step

    build.__name__ = name
    statement(build)


def _without_dashes(text: pl.Series) -> pl.Series:
    """These formats write a dash for no value."""
    dashes = text == "-"
    return pl.select(pl.when(~dashes).then(text)).to_series() if dashes.any() else text


def _name_priority(fields: _Fields, _events: Events) -> None:
    priority = _priorities(fields.pop("priority"))
    fields["facility"] = pl.Series(list(_FACILITIES)).gather(priority // 8)
    fields["severity"] = pl.Series(list(_SEVERITIES)).gather(priority % 8)


def _split_request(fields: _Fields, events: Events) -> None:
    whole, *parts = first_match(_REQUEST, fields["request"], events)
    fields.update(zip(("method", "path", "protocol"), parts, strict=True))
    fields["request"] = pl.select(pl.when(whole.is_null()).then(fields["request"])).to_series()


def _name_level(fields: _Fields, _events: Events) -> None:
    fields["level"] = fields["level"].replace(_KLOG_LEVELS)


_add_format("e_syslog", _SYSLOG, _name_priority)
_add_format("e_access_log", [_ACCESS], _split_request)
_add_format("e_error_log", _ERROR)
_add_format("e_klog", [_KLOG], _name_level, ["%m%d %H:%M:%S.%f"])
_add_format("e_cri", [_CRI])


@statement
def e_cef(field: str = "message", prefix: str = "", mode: Mode = "fill-auto") -> Step:
    pair = compile_regex(r"\x00([^=]+)=([^\x00]*)")

    def step(events: Events) -> None:
        whole, *header, extension = first_match(_CEF, events.text(field), events)
        for name, text in zip(_CEF_HEADER, header, strict=True):
            events.write(prefix + name, text.str.replace_many(_CEF_ESCAPES), mode)
        # A value may hold spaces, and so ends only where the next key begins.
        marked = extension.str.replace_all(_CEF_KEY, "\0${1}=")
        rows, (keys, texts) = every_match(pair, marked, [[1], [2]], events)
        write_pairs(events, Found(rows, [keys, texts.str.replace_many(_CEF_ESCAPES)]), mode, prefix)
        events.unmatched = whole.null_count()

    return step
