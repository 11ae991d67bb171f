"""The manual's examples are run, and its signatures are the real ones."""

import json
import re
from inspect import Parameter
from pathlib import Path

import pytest

import opsql
from opsql.engine.pipeline.values import Constant
from opsql.engine.pipeline.words import FUNCTIONS, STATEMENTS

DOCS = Path(__file__).parents[3] / "docs"
LANGUAGE = (DOCS / "processing.md").read_text(encoding="utf-8")
FUNCTION_TABLES = (DOCS / "processing-functions.md").read_text(encoding="utf-8")
SCRIPTS = re.findall(r"```python\n(.*?)```", LANGUAGE, re.DOTALL)
EXPRESSIONS = re.findall(r"(?m)^\| .* \| `(.*)` \| (?:`(.*)`|nothing) \|$", FUNCTION_TABLES)


def signature(name):
    def spelled(parameter):
        name, default = parameter.name.rstrip("_"), parameter.default
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return f"{name}..."
        if default is Parameter.empty:
            return name
        default = repr(default.value if isinstance(default, Constant) else default)
        return f"{name}=" + (default if '"' in default else default.replace("'", '"'))

    return f"{name}({', '.join(map(spelled, (STATEMENTS | FUNCTIONS)[name].parameters))})"


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.partition("\n")[0][:30])
def test_a_script_does_what_its_comments_say(script):
    events = {"default": []}
    for target, event in re.findall(r"(?m)^# (\w+): (.*)", script):
        events.setdefault(target, []).append(json.loads(event))
    assert opsql.Pipeline(script).run(events.pop("in")) == events


@pytest.mark.parametrize(("expression", "result"), EXPRESSIONS)
def test_an_expression_gives_what_its_row_says(expression, result):
    event = {"a": "1", "msg": "disk full"}
    expected = event | ({"x": result} if result else {})
    assert opsql.Pipeline(f'e_set("x", {expression})').run([event]) == {"default": [expected]}


def test_every_name_is_in_the_manual_and_has_its_real_signature():
    assert len(EXPRESSIONS) == len(re.findall(r"(?m)^\|( .*? \|){3}$", FUNCTION_TABLES)) - len(
        re.findall("Example", FUNCTION_TABLES)
    )
    for names, text in ((STATEMENTS, LANGUAGE), (FUNCTIONS, FUNCTION_TABLES)):
        assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
        for cell in re.findall(r"(?m)^(?:\| )?(`.*?)(?: \||$)", text):
            for written, name in re.findall(r"`((\w+)\([^`]+\))`", cell):
                if (
                    name in names
                    and name != "res_local"
                    and not re.search(r'[ (](\.\.\.|")', written)
                ):
                    assert written == signature(name)
