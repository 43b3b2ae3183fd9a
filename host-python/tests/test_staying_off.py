"""Where Ripcord cannot work, it says so once and the program runs as usual."""

import shutil
from pathlib import Path

import pytest
import ripcord
from processes import COMPILED, HOT, HOT_OUTPUT, REPORT, assert_stayed_off, python

TWICE = "import ripcord; assert not ripcord.enable() and not ripcord.enable()\n"


def test_a_bad_switch():
    assert_stayed_off(python("-c", HOT + REPORT, RIPCORD="yes"), "RIPCORD must be 0 or 1")


@pytest.mark.parametrize("name", ["RIPCORD_THRESHOLD", "RIPCORD_STRESS"])
@pytest.mark.parametrize("value", ["soon", "-1", "9" * 30])
def test_a_bad_number(name, value):
    assert_stayed_off(python("-c", TWICE + HOT + REPORT, RIPCORD="1", **{name: value}), name)


def test_cpythons_own_jit_is_on():
    outcome = python("-c", TWICE + HOT + REPORT, RIPCORD="1", PYTHON_JIT="1")
    assert_stayed_off(outcome, "PYTHON_JIT")


def test_cpythons_own_jit_is_off_or_its_variable_ignored():
    assert python("-c", HOT + REPORT, RIPCORD="1", PYTHON_JIT="0") == COMPILED
    assert python("-E", "-c", HOT + REPORT, RIPCORD="1", PYTHON_JIT="1") == COMPILED


def test_a_build_without_cpythons_jit():
    pretend = "import sys; sys._jit.is_available = lambda: False\n"
    assert_stayed_off(python("-c", pretend + TWICE + HOT + REPORT), "built without")


def test_a_native_module_that_does_not_load(tmp_path):
    package = shutil.copytree(ripcord.__path__[0], tmp_path / "ripcord")
    [native] = Path(package).glob("_native*.so")
    native.write_bytes(b"")
    program = TWICE + HOT + REPORT + "ripcord.disable(); assert ripcord.explain() == ''"
    outcome = python("-c", program, RIPCORD="1", PYTHONPATH=str(tmp_path))
    assert_stayed_off(outcome, "cannot load")


def test_a_closed_stderr_does_not_stop_the_program():
    program = "import sys; sys.stderr.close()\n" + TWICE + HOT
    assert python("-c", program, RIPCORD_THRESHOLD="soon") == (0, HOT_OUTPUT, "")


def test_subinterpreters_run_as_usual_beside_a_compiled_main():
    program = f"""\
from concurrent import interpreters
for _ in range(2):
    interpreter = interpreters.create()
    interpreter.exec({TWICE + HOT!r})
    interpreter.close()
{HOT}
from ripcord import _native
assert _native.is_compiled(total.__code__)
"""
    outcome = python("-u", "-c", program, RIPCORD="1")
    assert outcome[:2] == (0, HOT_OUTPUT * 3), outcome.stderr
    [message] = outcome.stderr.splitlines()
    assert "subinterpreter" in message


LIMIT = """\
import resource, ripcord
ripcord.stats()  # Loads the native module.
def limit(spare):
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
"""


@pytest.mark.parametrize("spare", [0, 1 << 18, 1 << 22, 1 << 26])
@pytest.mark.parametrize("steps", ["limit({}); ripcord.enable()", "ripcord.enable(); limit({})"])
def test_memory_is_refused(steps, spare):
    outcome = python("-c", f"{LIMIT}{steps.format(spare)}\n{HOT}")
    assert outcome[:2] == (0, HOT_OUTPUT), outcome.stderr
    assert len(outcome.stderr.splitlines()) <= 1
