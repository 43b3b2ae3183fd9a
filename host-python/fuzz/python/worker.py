"""Runs the generated programs on standard input, and prints the log of each.

Each program gets a new namespace and new code objects for the prelude, and what it patched is put
back, so that it hardly depends on those before it. The argument is how many seconds of processor
time one may take.
"""

import builtins
import faulthandler
import gc
import marshal
import math
import os
import re
import signal
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

ENABLED = os.environ.get("RIPCORD") == "1"
if ENABLED:
    import ripcord
    from ripcord._native import is_compiled

ADDRESS = re.compile(r"0x[0-9a-f]{8,}")
PATCHED = [(vars(module), dict(vars(module))) for module in (builtins, math)]
RECURSION_LIMIT = sys.getrecursionlimit()
TOOL = 3
# A finalizer can put off the death of its whole namespace until the next collection.
COLLECTIONS = 3
# A process that is blocked uses no processor time, so the clock ends it, this many times later.
BLOCKED_PATIENCE = 15


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def restore() -> None:
    sys.settrace(None)
    sys.setprofile(None)
    sys.monitoring.clear_tool_id(TOOL)
    sys.setrecursionlimit(RECURSION_LIMIT)
    for namespace, original in PATCHED:
        for name, value in original.items():
            if namespace.get(name) is not value:
                namespace[name] = value
        for name in namespace.keys() - original.keys():
            del namespace[name]


def execute(
    prelude: bytes, source: str, log: list[str], counters: dict[str, int]
) -> list[weakref.ref[CodeType]]:
    """Runs a program, drops its namespace, and gives its code objects weakly."""
    namespace: dict[str, Any] = {"__name__": "case", "LOG": log, "COUNTERS": counters, "TOOL": TOOL}
    program = compile(source, "case", "exec")
    exec(marshal.loads(prelude), namespace)
    pending = namespace["pending"]
    try:
        exec(program, namespace)
    except Exception as error:
        log.append(f"uncaught {error!r}")
    restore()
    pending.clear()
    if ENABLED:
        # The other counters also move for the prelude and for this file.
        counters["generated_code_compiled"] = sum(map(is_compiled, nested_code(program)))
    return [weakref.ref(code) for code in nested_code(program)]


def run(prelude: bytes, source: str, counters: dict[str, int]) -> list[str]:
    log: list[str] = []
    sys.unraisablehook = lambda event: log.append(f"unraisable {event.exc_value!r}")
    codes = execute(prelude, source, log, counters)
    # All that the program made must die now, in an order that is the collector's own business.
    before = len(log)
    for _ in range(COLLECTIONS):
        gc.collect()
    log[before:] = sorted(log[before:])
    log.append(
        f"code still alive: {[code.co_name for reference in codes if (code := reference())]}"
    )
    return log


def main() -> None:
    if ENABLED and not ripcord.enable():
        sys.exit("Ripcord cannot serve this interpreter")
    stats: Callable[[], dict[str, int]] = ripcord.stats if ENABLED else dict
    patience = int(sys.argv[1]) if sys.argv[1:] else 0
    faulthandler.enable()
    warnings.simplefilter("ignore")
    sys.monitoring.use_tool_id(TOOL, "fuzz")
    with open(os.path.join(os.path.dirname(__file__), "prelude.py")) as file:
        prelude = marshal.dumps(compile(file.read(), "prelude", "exec"))
    sources = sys.stdin.read().split("# next program\n")
    gc.disable()
    gc.freeze()
    print("# ready", flush=True)
    for source in sources:
        signal.setitimer(signal.ITIMER_PROF, patience)
        signal.alarm(patience * BLOCKED_PATIENCE)
        before = stats()
        counters = {"turns_that_raised": 0, "surprises_within_calls": 0}
        log = run(prelude, source, counters)
        counters["lines_logged"] = len(log)
        counters |= {name: count - before.get(name, 0) for name, count in stats().items()}
        print(ADDRESS.sub("0x", "\n".join(log)))
        print(
            "# end",
            *(f"{name}={count}" for name, count in counters.items() if count > 0),
            flush=True,
        )


if __name__ == "__main__":
    main()
