"""Switching on and off: by the variable, in code, and in children."""

import importlib.resources

import pytest
from processes import COMPILED, HOT, HOT_OUTPUT, INTERPRETED, REPORT, python

MODULES = "import sys; print(*sys.modules)"


def test_the_variable_switches_it_on():
    assert python("-c", HOT + REPORT, RIPCORD="1") == COMPILED


@pytest.mark.parametrize("variables", [{}, {"RIPCORD": "0"}, {"RIPCORD": ""}])
def test_otherwise_it_is_not_even_imported(variables):
    assert "ripcord" not in python("-c", MODULES, RIPCORD_STATS="1", **variables).stdout
    assert python("-c", HOT + REPORT, **variables) == INTERPRETED


def test_the_path_files_can_be_read_again():
    outcome = python("-m", "site", RIPCORD="1")
    assert outcome.stdout.startswith("sys.path") and not outcome.stderr


def test_switching_on_imports_only_the_package():
    stock = set(python("-c", MODULES).stdout.split())
    for outcome in python("-c", MODULES, RIPCORD="1"), python("-m", "ripcord", "-c", MODULES):
        assert set(outcome.stdout.split()) ^ stock <= {"ripcord", "ripcord._native"}


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("assert enable() is True", COMPILED),
        ("enable(); assert enable() is True", COMPILED),
        ("disable()", INTERPRETED),
        ("enable(); disable()", INTERPRETED),
        ("enable(); disable(); enable()", COMPILED),
    ],
)
def test_enable_and_disable(calls, expected):
    assert python("-c", f"from ripcord import *; {calls}\n{HOT}{REPORT}") == expected


def test_a_compiled_function_still_works_after_disable():
    program = HOT + REPORT + "ripcord.disable(); print(total(5_000))"
    assert python("-c", program, RIPCORD="1") == (0, f"{HOT_OUTPUT}True\n{HOT_OUTPUT}", "")


@pytest.mark.parametrize(
    ("launcher", "variables", "expected"),
    [
        ([], {"RIPCORD": "1"}, COMPILED),
        (["-m", "ripcord"], {"RIPCORD": "1"}, COMPILED),
        (["-m", "ripcord"], {}, INTERPRETED),
    ],
)
def test_only_the_variable_reaches_children(launcher, variables, expected):
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"
    assert python(*launcher, "-c", parent, HOT + REPORT, **variables) == expected


def test_a_forked_child_stays_on():
    program = f"import os\nif os.fork():\n    os._exit(os.wait()[1] != 0)\n{HOT}{REPORT}"
    assert python("-m", "ripcord", "-c", program) == COMPILED


def test_the_threshold_decides_when_to_compile():
    program = "def f(x): return x + 1\n" + "f(1)\n" * 50 + REPORT
    assert python("-m", "ripcord", "-c", program, RIPCORD_THRESHOLD="2").stdout == "True\n"
    assert python("-m", "ripcord", "-c", program, RIPCORD_THRESHOLD="10000").stdout == "False\n"


def test_stress_forces_exits():
    program = HOT + "import ripcord; print(ripcord.stats()['deopts'])"
    calm, stressed = (
        python("-c", program, RIPCORD="1", **variables).stdout.removeprefix(HOT_OUTPUT)
        for variables in ({}, {"RIPCORD_STRESS": "3"})
    )
    assert int(stressed) > int(calm)


def test_the_stubs_describe_the_package(tmp_path):
    assert importlib.resources.files("ripcord").joinpath("py.typed").is_file()
    outcome = python("-m", "mypy.stubtest", "--ignore-missing-stub", "ripcord", cwd=tmp_path)
    assert outcome.status == 0, outcome.stdout


NUMPY = """\
import numpy

def smooth(values):
    for index in range(1, len(values) - 1):
        values[index] = (values[index - 1] + 2 * values[index] + values[index + 1]) / 4

def total(numbers):
    result = 0
    for number in numbers:
        result += number * 2
    return result

values = numpy.sin(numpy.arange(500.0))
for _ in range(100):
    smooth(values)
    plain = total(range(500))
print(values.tolist(), plain)
# NumPy's scalars, one of them a subclass of float, reach code that has seen only ints.
for numbers in values, numpy.arange(9), numpy.arange(9, dtype=numpy.float32), numpy.eye(2):
    print(repr(total(numbers)))
with numpy.errstate(over="raise"):
    try:
        total(numpy.arange(100, dtype=numpy.int8))
    except FloatingPointError as error:
        print(error, error.__traceback__.tb_next.tb_lineno)
print(numpy.vectorize(lambda x: x * x if x > 0 else 0.0)(numpy.tile(values, 20)).sum())
"""


@pytest.mark.parametrize("variables", [{}, {"RIPCORD_THRESHOLD": "2"}])
def test_a_numpy_program_prints_what_it_does_on_stock(variables):
    stock = python("-c", NUMPY)
    assert stock.status == 0
    check = "from ripcord import _native; assert _native.is_compiled(smooth.__code__)"
    assert python("-c", NUMPY + check, RIPCORD="1", RIPCORD_CHECK="1", **variables) == stock
