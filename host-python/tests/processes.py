"""Starts interpreters for the tests of the package."""

import os
import subprocess
import sys
from typing import NamedTuple

# Hot enough to be compiled at any threshold that is a default.
HOT = """\
def square(x):
    return x * x

def total(count):
    result = 0
    for number in range(count):
        result += square(number)
    return result

for _ in range(100):
    result = total(5_000)
print(result)
"""
HOT_OUTPUT = "41654167500\n"

# Prints whether anything has been compiled. Importing the package does not switch it on.
REPORT = """
import ripcord
counters = ripcord.stats()
print(counters.get("functions_compiled", 0) > 0)
"""
COMPILED = (0, HOT_OUTPUT + "True\n", "")
INTERPRETED = (0, HOT_OUTPUT + "False\n", "")


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def python(*arguments, stdin="", cwd=None, **variables):
    """Runs this interpreter with these of Ripcord's variables, and no others."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RIPCORD", "PYTHON_JIT"))
    }
    process = subprocess.run(
        [sys.executable, *arguments],
        input=stdin,
        cwd=cwd,
        env=inherited | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return Outcome(process.returncode, process.stdout, process.stderr)


def assert_stayed_off(outcome, reason):
    """The program, which is HOT and REPORT, ran as usual after one message."""
    assert outcome._replace(stderr="") == INTERPRETED, outcome
    [message] = outcome.stderr.splitlines()
    assert message.startswith("ripcord: ")
    assert reason in message, message
