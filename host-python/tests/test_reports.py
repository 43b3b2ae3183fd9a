"""What Ripcord tells a user: counters, explanations, the web page and perf's map."""

import json
import re
from pathlib import Path

import pytest
from processes import HOT, HOT_OUTPUT, python


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "hot.py"
    path.write_text(HOT)
    return path


def test_stats_are_printed_at_exit_as_lines(program):
    outcome = python("-m", "ripcord", program, RIPCORD="1", RIPCORD_STATS="1")
    assert outcome[:2] == (0, HOT_OUTPUT)
    lines = [re.fullmatch(r"([a-z_]+): (\d+)", line) for line in outcome.stderr.splitlines()]
    assert all(lines), outcome.stderr
    counters = {line[1]: int(line[2]) for line in lines}
    assert len(counters) == len(lines)
    assert counters.keys() >= {"functions_compiled", "deopts", "invalidations", "compile_us"}
    assert counters["functions_compiled"] > 0
    assert counters["compile_us"] > 0

    in_code = python("-c", "import json, ripcord; print(json.dumps(ripcord.stats()))")
    assert json.loads(in_code.stdout) == dict.fromkeys(counters, 0)


@pytest.mark.parametrize("ending", ["raise SystemExit(1)", "1 / 0"])
def test_stats_are_printed_when_the_program_fails(ending):
    outcome = python("-c", ending, RIPCORD="1", RIPCORD_STATS="1")
    assert outcome.status == 1
    assert outcome.stderr.count("functions_compiled: ") == 1


def test_explain_names_what_was_compiled_by_file_and_line(program):
    outcome = python("-m", "ripcord", program, RIPCORD_EXPLAIN="1")
    assert outcome[:2] == (0, HOT_OUTPUT)
    assert re.search(rf"^{re.escape(str(program))}:[4-8]: total: .*compiled", outcome.stderr, re.M)


def test_explain_names_the_line_of_a_failed_guard(program):
    program.write_text(
        "def double(x):\n"
        "    y = x\n"
        "    return y + y\n"
        "sum(map(double, range(1000)))\n"
        "double('text')\n"
        "import ripcord; print(ripcord.explain())\n"
    )
    outcome = python("-m", "ripcord", program, RIPCORD_THRESHOLD="10")
    assert re.search(r"hot\.py:3: double: .*exit", outcome.stdout), outcome


def test_the_web_page_shows_the_compiles(program, tmp_path):
    page = tmp_path / "compiles.html"
    assert python("-m", "ripcord", program, RIPCORD_HTML=str(page)) == (0, HOT_OUTPUT, "")
    html = page.read_text()
    assert html.lower().startswith("<!doctype html>")
    assert "total" in html


def test_a_web_page_that_cannot_be_written_does_not_stop_the_program(program, tmp_path):
    outcome = python("-m", "ripcord", program, RIPCORD_HTML=str(tmp_path / "missing/page.html"))
    assert outcome[:2] == (0, HOT_OUTPUT)
    assert outcome.stderr.count("missing/page.html") == 1


def test_perfs_map_names_the_functions():
    outcome = python("-c", HOT + "import os; print(os.getpid())", RIPCORD="1", RIPCORD_PERF="1")
    path = Path(f"/tmp/perf-{int(outcome.stdout.removeprefix(HOT_OUTPUT))}.map")
    entries = path.read_text()
    path.unlink()
    assert re.search(r"^[0-9a-f]+ [0-9a-f]+ .*total", entries, re.M)
