"""`python -m ripcord ARGUMENTS` does what `python ARGUMENTS` does, with the JIT on."""

import signal
import zipfile

import pytest
from processes import COMPILED, HOT, HOT_OUTPUT, REPORT, assert_stayed_off, python

SURROUNDINGS = """\
import os, sys, traceback
print(sys.argv, sys.orig_argv, sys.path, sys.flags, sys.warnoptions, sys._xoptions, sys.executable)
print(__name__, __spec__ and __spec__.name, globals().get("__file__"), sorted(globals()))
print(sorted(os.environ), traceback.format_stack())
def depth(reached):
    try:
        return depth(reached + 1)
    except RecursionError:
        return reached
print(depth(0))
raise KeyError("the end")
"""

# What comes after `python`. PROGRAM stands for the source.
COMMANDS = [
    "program.py one -c two",
    "-- program.py",
    "-m program one",
    "-mprogram",
    "-m folder",
    "-c PROGRAM -m ripcord",
    "-uOc PROGRAM",
    "- one",
    "",
    "folder one",
    "archive.zip one",
    "-I -X dev -W error::SyntaxWarning program.py -S",
    "-Wignore::SyntaxWarning -E program.py",
]


def run(folder, command, source, launcher):
    (folder / "folder").mkdir(exist_ok=True)
    (folder / "folder/__main__.py").write_text(source)
    (folder / "program.py").write_text(source)
    with zipfile.ZipFile(folder / "archive.zip", "w") as archive:
        archive.writestr("__main__.py", source)
    arguments = [source if word == "PROGRAM" else word for word in command.split()]
    return python(*launcher, *arguments, stdin=source, cwd=folder)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_program_sees_what_it_sees_on_stock(tmp_path, command):
    stock = run(tmp_path, command, SURROUNDINGS, [])
    assert stock.stderr.endswith("KeyError: 'the end'\n")
    assert run(tmp_path, command, SURROUNDINGS, ["-m", "ripcord"]) == stock


@pytest.mark.parametrize("command", COMMANDS)
def test_the_program_is_compiled(tmp_path, command):
    assert run(tmp_path, command, HOT + REPORT, ["-m", "ripcord"]) == COMPILED


@pytest.mark.parametrize(
    ("launcher", "options"),
    [
        ("-mripcord", ""),
        ("-Om ripcord", "-O"),
        ("-Omripcord", "-O"),
        ("-X dev -W ignore -m ripcord", "-X dev -W ignore"),
    ],
)
def test_options_before_the_launcher_are_kept(launcher, options):
    stock = python(*options.split(), "-c", SURROUNDINGS)
    assert python(*launcher.split(), "-c", SURROUNDINGS) == stock


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["-c", "raise SystemExit(7)"], 7),
        (["-c", "raise SystemExit('a message')"], 1),
        (["-c", "raise KeyboardInterrupt"], -signal.SIGINT),
        (["-c", "if"], 1),
        (["-c"], 2),
        (["-m", "no_such_module"], 1),
        (["no_such_file.py"], 2),
        (["--no-such-option"], 2),
        (["--version"], 0),
        (["-i", "-c", "x = 1"], 0),
    ],
)
def test_endings_are_stocks(arguments, status):
    stock = python(*arguments)
    assert stock.status == status
    assert python("-m", "ripcord", *arguments) == stock


def test_it_overrides_the_variable_and_leaves_it_alone():
    program = HOT + REPORT + "import os; assert os.environ['RIPCORD'] == '0'"
    assert python("-m", "ripcord", "-c", program, RIPCORD="0") == COMPILED


@pytest.mark.parametrize("launcher", ["-m ripcord", "-mripcord", "-um ripcord"])
def test_a_message_is_not_repeated_by_the_second_interpreter(launcher):
    outcome = python(*launcher.split(), "-c", HOT + REPORT, RIPCORD="1", RIPCORD_THRESHOLD="soon")
    assert_stayed_off(outcome, "RIPCORD_THRESHOLD")


@pytest.mark.parametrize("options", ["-S", "-uS", "-X dev -S"])
def test_without_site_it_says_that_it_is_off(options):
    program = HOT + "import os; assert not any('RIPCORD' in name for name in os.environ)"
    outcome = python("-m", "ripcord", *options.split(), "-c", program)
    assert outcome[:2] == (0, HOT_OUTPUT)
    assert outcome.stderr.count("ripcord.pth") == 1
