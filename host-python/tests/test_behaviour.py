"""Runs each program of `programs` on stock CPython and with Ripcord. Both must do the same.

A program fails by itself if the code that it tests was not compiled: see programs/harness.py.
"""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

FOLDER = Path(__file__).parent / "programs"
# Not programs that print the same and end well: the tests below say what each of these does.
OTHERS = {"harness", "churn", "interrupted", "specialized"}
PROGRAMS = sorted({path.stem for path in FOLDER.glob("*.py")} - OTHERS)
# A program that takes this many seconds has hung.
PATIENCE = 600


class Mode(NamedTuple):
    threshold: int | None = None
    stress: int | None = None
    # Whether surprises come through a call that cannot be inlined.
    opaque: bool = False


MODES = {
    "default": Mode(),
    "eager": Mode(threshold=2),
    "eager-opaque": Mode(threshold=2, opaque=True),
    "stress": Mode(threshold=2, stress=3),
    "stress-opaque": Mode(threshold=5, stress=29, opaque=True),
}


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str


def run(program: str, arguments: list[str], **settings: int | None) -> Outcome:
    environment = {name: value for name, value in os.environ.items() if "RIPCORD" not in name}
    environment |= {name: str(value) for name, value in settings.items() if value}
    environment |= {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
    if settings.get("RIPCORD_THRESHOLD"):
        # It notices a write past a block's end, and spoils what has been freed.
        environment["PYTHONMALLOC"] = "pymalloc_debug"
    command = [sys.executable, str(FOLDER / f"{program}.py"), *arguments]
    process = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=PATIENCE
    )
    return Outcome(process.returncode, process.stdout, process.stderr)


@functools.cache
def on_stock(program: str, opaque: bool) -> Outcome:
    return run(program, ["opaque"] * opaque)


def with_ripcord(program: str, mode: Mode, *arguments: str) -> Outcome:
    return run(
        program,
        ["opaque"] * mode.opaque + list(arguments),
        RIPCORD=1,
        RIPCORD_CHECK=1,
        RIPCORD_THRESHOLD=mode.threshold,
        RIPCORD_STRESS=mode.stress,
    )


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_program_does_what_it_does_on_stock(program: str, mode: Mode) -> None:
    expected = on_stock(program, mode.opaque)
    assert (expected.status, expected.errors) == (0, "")
    assert expected.output
    found = with_ripcord(program, mode)
    assert found.errors == ""
    assert found.output == expected.output
    assert found.status == 0


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_ctrl_c_ends_the_process_with_the_same_traceback(mode: Mode) -> None:
    expected = on_stock("interrupted", mode.opaque)
    assert expected.status == -signal.SIGINT
    assert expected.errors.endswith("KeyboardInterrupt\n")
    assert with_ripcord("interrupted", mode) == expected


def test_calls_of_classes_stay_as_the_interpreter_specialized_them() -> None:
    """A low threshold would not let it specialize them."""
    expected = on_stock("specialized", False)
    assert (expected.status, expected.errors) == (0, "")
    assert with_ripcord("specialized", Mode()) == expected
    assert with_ripcord("specialized", Mode(threshold=200, stress=7)) == expected


@pytest.mark.parametrize("company", ["alone", "greenlet"])
def test_memory_stays_flat_as_functions_and_classes_come_and_go(
    pytestconfig: pytest.Config, company: str
) -> None:
    count = str(pytestconfig.getoption("churn"))
    outcome = with_ripcord("churn", Mode(threshold=5), count, company)
    assert (outcome.status, outcome.errors) == (0, ""), outcome.output
