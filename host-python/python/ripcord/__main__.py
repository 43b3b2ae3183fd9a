"""`python -m ripcord ARGUMENTS` is `python ARGUMENTS` with the JIT switched on.

It replaces this process with a new interpreter, which ripcord.pth switches on. Running the program
from here instead would show in its tracebacks, its stack depth and its `__main__`.
"""

import os
import site
import sys

from . import _LAUNCHED, _stay_off


def without_launcher() -> list[str]:
    """The interpreter's arguments, less `-m ripcord`, which may be spelled as in `-umripcord`."""
    end = len(sys.orig_argv) - len(sys.argv) + 1
    *options, last = sys.orig_argv[1:end]
    if not last.startswith("-"):
        last = options.pop()
    flags = last.partition("m")[0]
    return options + ([] if flags == "-" else [flags]) + sys.argv[1:]


def flags_of(arguments: list[str]) -> set[str]:
    """The one-letter options that the interpreter will take from these arguments."""
    flags: set[str] = set()
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--check-hash-based-pycs":
            next(remaining, None)
            continue
        if argument == "-" or argument.startswith("--") or not argument.startswith("-"):
            break
        for end, flag in enumerate(argument[1:], 2):
            if flag in "cm":
                return flags
            if flag in "WX":
                if end == len(argument):
                    next(remaining, None)
                break
            flags.add(flag)
    return flags


def reads_pth_file(flags: set[str]) -> bool:
    """Whether an interpreter with these options will run ripcord.pth."""
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE and not flags & {"s", "I"}:
        folders.append(site.getusersitepackages())
    return "S" not in flags and any(os.path.exists(f"{folder}/ripcord.pth") for folder in folders)


def main() -> None:
    arguments = without_launcher()
    if reads_pth_file(flags_of(arguments)):
        os.environ[_LAUNCHED] = "1"
    else:
        _stay_off("this interpreter will not read ripcord.pth from its site-packages")
    os.execv(sys.executable, [sys.orig_argv[0], *arguments])


if __name__ == "__main__":
    main()
