import pytest

import opsql
from tests.support.search_examples import searcher

USERS = ("ada", "bo", "cy", "di", "ed")
LOGINS = [{"host": "a", "message": f"login by {user} ok"} for user in USERS]


def test_a_word_is_a_variable_once_it_varies_enough(searching):
    search = searching([*LOGINS, *(row | {"host": None} for row in LOGINS[:2]), {"host": "a"}])
    found = search("source=t | patterns message by host | fields patterns_field")
    assert [row["patterns_field"] for row in found] == [
        *["login by <*> ok"] * 5,
        "login by ada ok",
        "login by bo ok",
        "",
    ]


def test_rare_messages_with_only_a_number_in_common_stay_readable(searching):
    texts = [f"{user} {user[::-1]}! 7" for user in USERS]
    found = searching([{"message": text} for text in texts])("source=t | patterns")
    assert [row["patterns_field"] for row in found] == [text.replace("7", "<*>") for text in texts]


def test_an_address_a_name_and_nothing_fill_the_same_variable(searching):
    texts = ["from 10.0.0.1 ()", "from mail.example.com (7)", "init() at 10.0.0.1"]
    found = searching([{"message": text} for text in texts])("source=t | patterns")
    assert [row["patterns_field"] for row in found] == ["from <*> (<*>)"] * 2 + ["init() at <*IP*>"]


def test_aggregation_keeps_the_first_samples_and_their_values(searching):
    search = searching([{"host": "a", "message": "10.0.0.1  sent 5 MB to ::1"}, *LOGINS])
    found = search(
        "source=t | patterns mode=aggregation max_sample_count=2 show_numbered_token=true"
    )
    assert found == [
        {
            "patterns_field": "login by <token1> ok",
            "pattern_count": 5,
            "tokens": {"<token1>": ["ada", "bo"]},
            "sample_logs": ["login by ada ok", "login by bo ok"],
        },
        {
            "patterns_field": "<token1> sent <token2> to ::<token3>",
            "pattern_count": 1,
            "tokens": {"<token1>": ["10.0.0.1"], "<token2>": ["5 MB"], "<token3>": ["1"]},
            "sample_logs": ["10.0.0.1  sent 5 MB to ::1"],
        },
    ]


def test_a_simple_pattern_numbers_each_match(searching):
    search = searching([{"message": "a12"}, {"message": "b"}])
    found = search(
        r"source=t | patterns pattern='\d' new_field=p show_numbered_token=true | fields p, tokens"
    )
    assert found == [
        {"p": "a<token1><token2>", "tokens": {"<token1>": "1", "<token2>": "2"}},
        {"p": "b", "tokens": {}},
    ]


# For each sample, the number of templates that Loghub gives, and a phrase that only one has.
LOGHUB = {
    "Apache": (6, "in scoreboard slot"),
    "Hadoop": (114, "Recalculating schedule"),
    "HDFS": (14, "is added to blk_"),
    "Linux": (118, "check pass; user unknown"),
    "OpenSSH": (27, "Failed password for invalid user"),
    "OpenStack": (43, "VM Paused"),
    "Spark": (36, "bytes result sent to driver"),
    "Zookeeper": (50, "Connection broken for id"),
}


@pytest.mark.parametrize("system", LOGHUB)
def test_whole_lines_of_loghub_come_out_near_their_templates(shared, tmp_path, system):
    templates, phrase = LOGHUB[system]
    lines = (shared / f"samples/loghub/{system}_2k.log").read_text(encoding="utf-8").splitlines()
    with opsql.connect(tmp_path) as connection:
        connection.append("t", [{"message": line} for line in lines])
        found = searcher(connection)("source=t | patterns mode=aggregation")
    assert 0.6 * templates <= len(found) <= 1.4 * templates
    assert sum(row["pattern_count"] for row in found) == len(lines)
    counts = [row["pattern_count"] for row in found if phrase in row["sample_logs"][0]]
    assert 0.8 * sum(phrase in line for line in lines) <= max(counts)
    assert sum(counts) == sum(phrase in line for line in lines)
