"""Finds the template of each message, in SQL.

Whatever looks like a value is masked first, which leaves few distinct messages. Those are then
grouped as in Brain (Yu et al., 2023): the words of a template are all equally frequent, so a
message's largest set of equally frequent words anchors its group. A place at which a group has
many different words is a variable.
"""

from collections.abc import Sequence
from dataclasses import replace

from opsql.translators.search.functions.arrays import STRINGS
from opsql.translators.search.functions.table import listed
from opsql.translators.search.relation import Relation
from opsql.translators.search.unnesting import unnested
from opsql.translators.search.values import INTEGER, STRING, Value, literal

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ISO_TIME = rf"\d{{4}}-\d\d-\d\d[T _]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
_SYSLOG_TIME = (
    r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
    rf" +\d\d? {_CLOCK}(?: \d{{4}}\b)?"
)
_IN_PATH = r"""[^\s"'),\]]*"""
_HOST = (
    r"\b[\w-]*\d[\w-]*(?:\.[a-z0-9-]+)+\.[a-z]{2,}\b"
    r"|\b(?:[a-z0-9-]+\.){2,}(?:com|net|org|edu|gov)(?:\.[a-z]{2})?\b"
)
_HTTP_STATUS = r'" [1-5]\d\d\b'
_WITH_DIGIT = r"\+?[\w-]*\d[\w-]*(?:\.\d[\w-]*)*(?: (?:[KMGT]i?|k)?B\b)?"
_MASKS = (
    (f"{_ISO_TIME}|{_SYSLOG_TIME}", "<*DATETIME*>"),
    (_HOST, "<*>"),
    (r"/?\b(?:\d{1,3}\.){3}\d{1,3}\b(?::\d+)?", "<*IP*>"),
    (rf"""(^|[\s=:(\['"])/{_IN_PATH}\d{_IN_PATH}""", "$1<*>"),
    (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<*UUID*>"),
    # The status after a request is kept. RE2 cannot look behind, so its mask is taken off again.
    (f"({_HTTP_STATUS})|{_WITH_DIGIT}", "$1<*>"),
    (rf"({_HTTP_STATUS})<\*>|(<\*(?:\w+\*)?>)(?:,<\*(?:\w+\*)?>)+", "$1$2"),
)


def single_spaced(text: Value) -> Value:
    return Value(rf"trim(regexp_replace({text.sql}, '\s\s+|[\t\n\r\f]', ' '))", STRING)


def _masked(text: Value) -> Value:
    sql = single_spaced(text).sql
    for pattern, mask in _MASKS:
        sql = f"regexp_replace({sql}, {literal(pattern)}, {literal(mask)})"
    return Value(sql, STRING)


def with_templates(
    relation: Relation, text: Value, by: Sequence[Value], variety: int, least_share: float
) -> tuple[Relation, str]:
    """The plain relation with one more hidden value, and its name."""
    job = relation.job
    rows, keys = relation.working(*by, _masked(text))
    rows_of = {key: rows.values[key] for key in keys}
    templates = _templates(
        rows.grouped(rows_of, {"rows": Value("count(*)", INTEGER)}), variety, least_share
    )
    renamed = {job.fresh("value"): templates.values[name] for name in templates.shown}
    templates = replace(templates, values=renamed, shown=tuple(renamed), order=()).nested()
    *their_keys, template = templates.values.values()
    pairs = zip(rows_of.values(), their_keys, strict=True)
    same = " AND ".join(f"{ours} IS NOT DISTINCT FROM {theirs}" for ours, theirs in pairs)
    joined = replace(
        rows.needing(templates), source=f"{rows.source} LEFT JOIN {templates.source} ON {same}"
    )
    # The rows are read twice, and a source may have gained some in between.
    joined, [name] = joined.working(Value(f"coalesce({template}, {rows_of[keys[-1]]})", STRING))
    return joined, name


class _Words:
    """A row for each word of each distinct message, to which windows add named values."""

    def __init__(self, messages: Relation, keys: Sequence[str], message: str) -> None:
        self._keys, self._message = keys, message
        messages = replace(messages.nested(), order=())
        split = Value(f"split({messages.values[message]}, ' ')", STRINGS)
        rows, [word, place] = unnested(messages, split)
        length = Value(f"cardinality({split})", INTEGER)
        self._rows = rows.assign({"word": word, "place": place, "length": length}).nested()

    def add(self, name: str, function: str, *partition: str, order: str = "") -> None:
        values = self._rows.values
        over = f"PARTITION BY {listed(values[each] for each in (*self._keys, *partition))}"
        sql = f"{function} OVER ({over}{f' ORDER BY {order}' if order else ''})"
        self._rows = self._rows.assign({name: Value(sql.format_map(values), INTEGER)}).nested()

    def keeping(self, condition: str) -> Relation:
        """Each message, with a template in which the other words are variables."""
        values = self._rows.values
        kept = f"IF({condition}, {{word}}, '<*>')"
        template = f"array_join(array_agg({kept} ORDER BY {{place}}), ' ')".format_map(values)
        keys = {name: values[name] for name in (*self._keys, self._message)}
        return self._rows.grouped(keys, {"template": Value(template, STRING)})


def _templates(messages: Relation, variety: int, least_share: float) -> Relation:
    """From keys, the masked message and `rows`, to keys, the message and its template."""
    *keys, message, _ = messages.shown
    words = _Words(messages, keys, message)
    words.add("frequency", "sum({rows})", "length", "place", "word")
    words.add("peers", "count(*)", message, "frequency")
    words.add("highest", "max({frequency})", message)
    frequent = f"{{frequency}} > {{highest}} * {literal(least_share)}"
    best = f"{frequent} DESC, {{peers}} DESC, {{frequency}} DESC"
    words.add("anchor", "first_value({frequency})", message, order=best)
    templates = words.keeping("{frequency} = {anchor}")
    # Twice, since a long header can anchor messages that have nothing else in common. The second
    # count is among only those that the first left alike.
    for _ in range(2):
        words = _Words(templates, keys, message)
        words.add("rank", "dense_rank()", "template", "place", order="{word}")
        words.add("variety", "max({rank})", "template", "place")
        steady = f"{{variety}} < {variety}"
        # A rare message is the one worth reading, so none loses most of its words.
        words.add("balance", f"sum(IF({{word}} = '<*>', 0, IF({steady}, 1, -1)))", message)
        templates = words.keeping(f"{steady} OR {{balance}} < 0")
    return _merged(templates, keys)


def _merged(templates: Relation, keys: Sequence[str]) -> Relation:
    """Make one of those that differ only in a variable's kind, or in its being empty."""
    templates = replace(templates.nested(), order=())
    template = templates.values["template"]
    general = Value(
        rf"replace(regexp_replace({template}, '<\*\w+\*>', '<*>'), '()', '(<*>)')", STRING
    )
    over = templates.over([*(templates.values[key] for key in keys), general])
    merged = f"IF(min({template}) {over} = max({template}) {over}, {template}, {general})"
    return templates.assign({"template": Value(merged, STRING)}, windowed=True)
