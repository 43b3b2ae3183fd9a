"""What the benchmark's short pytest run tests: parameters, fixtures and expected exceptions."""

import csv
import json
import textwrap
from fractions import Fraction

import pytest


@pytest.fixture
def records():
    return [{"name": f"item {number}", "count": str(number * 7 % 11)} for number in range(20)]


@pytest.mark.parametrize("denominator", range(1, 21))
def test_parts_make_a_whole(denominator):
    assert sum(Fraction(1, denominator) for _ in range(denominator)) == 1


@pytest.mark.parametrize("width", range(10, 80, 5))
def test_wrapping_keeps_the_words(width):
    text = "the quick brown fox jumps over the lazy dog " * 10
    lines = textwrap.wrap(text, width)
    assert max(map(len, lines)) <= width
    assert " ".join(lines).split() == text.split()


@pytest.mark.parametrize("text", ["", "{", "[1,]", "{'a': 1}"])
def test_bad_json_is_refused(text):
    with pytest.raises(json.JSONDecodeError):
        json.loads(text)


def test_records_survive_json(records):
    assert json.loads(json.dumps(records, indent=2)) == records


def test_records_survive_csv(records, capsys):
    print("name,count")
    for record in records:
        print(record["name"], record["count"], sep=",")
    assert list(csv.DictReader(capsys.readouterr().out.splitlines())) == records
