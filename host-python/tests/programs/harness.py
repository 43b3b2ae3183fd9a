"""Makes each case of a program hot, surprises it, and prints what it did.

    @case(lambda frame: frame.f_locals.update({"count": 7}))
    def callee_writes_a_local(poke):
        count = 1
        poke()
        return count

`poke` does nothing until the case has been compiled. Then, once, it calls the surprise with the
frame of its caller. How many turns that takes depends on the mode, so a case must do the same in
each. With the argument `opaque`, `poke` is called through C, and the case is still running as
compiled code when the surprise comes. Without it, `poke` can be inlined, and exits.
"""

import atexit
import functools
import os
import sys
import traceback
import types

# Enough for the interpreter to specialize, or for compiled code to be entered and recompiled.
TURNS = 100
# With a fixed threshold, code that is not compiled after this many turns is not going to be.
MOST_TURNS = 30_000
TURNS_AFTERWARDS = 3

ENABLED = os.environ.get("RIPCORD") == "1"
# By default, only what would repay it is compiled.
COMPILES_ALL = ENABLED and "RIPCORD_THRESHOLD" in os.environ
if ENABLED:
    from ripcord._native import is_compiled, stats

    @atexit.register
    def _check_counters():
        """Any word on standard error fails the test."""
        if count := stats()["late_frees"]:
            print(f"late_frees is {count}", file=sys.stderr)
        if required and not stats()["functions_compiled"]:
            print("nothing was compiled", file=sys.stderr)


log = []
# The code objects that have been shown to be compiled. Stock Python pretends that all are.
required = []
_armed = []


class Mortal:
    """Logs its death, and where that happened."""

    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return f"Mortal({self.name!r})"

    def __del__(self):
        frame = sys._getframe().f_back
        log.append((self.name, "dies in", frame and f"{frame.f_code.co_name}:{frame.f_lineno}"))


def stack(frame):
    """The frames from this one out to the harness."""
    while frame and frame.f_code.co_filename != __file__:
        yield frame
        frame = frame.f_back


def places(frame):
    return [(each.f_code.co_name, each.f_lineno, each.f_lasti) for each in stack(frame)]


def describe(error):
    """An exception with the exact place of each entry of its traceback, and its whole chain."""
    if error is None:
        return None
    entries, entry = [], error.__traceback__
    for summary in traceback.extract_tb(entry):
        position = summary.lineno, summary.end_lineno, summary.colno, summary.end_colno
        entries.append((summary.name, entry.tb_lasti, position))
        entry = entry.tb_next
    return repr(error), entries, describe(error.__cause__), describe(error.__context__)


def fresh(function):
    """A copy of a function whose code has never run, and so has met no earlier surprise."""
    return types.FunctionType(function.__code__.replace(), function.__globals__)


def require_compiled(code):
    if COMPILES_ALL and not is_compiled(code):
        sys.exit(f"{code.co_filename}:{code.co_firstlineno}: {code.co_name} was not compiled")


def warm(turn, *codes):
    """Calls `turn` until all the code is compiled, and then some more."""
    for _ in range(MOST_TURNS if ENABLED else 0):
        if all(map(is_compiled, codes)):
            break
        turn()
    for code in codes:
        require_compiled(code)
    for _ in range(TURNS):
        turn()


def _poke():
    if _armed:
        return _armed.pop()(sys._getframe(1))
    return None


def _turn(function, poke, allowed=()):
    log.clear()
    try:
        result = function(poke)
    except allowed as error:
        result = describe(error)
    sys.settrace(None)
    sys.setprofile(None)
    return f"{result!r} {log}"


def case(surprise=None, *, also=()):
    """Runs the function that it decorates. The functions or code in `also` must be compiled too."""

    def run(function):
        poke = functools.partial(_poke) if "opaque" in sys.argv else _poke
        codes = [getattr(each, "__code__", each) for each in (function, *also)]
        results = {}
        warm(lambda: results.setdefault(_turn(function, poke)), *codes)
        required.extend(codes)
        print(function.__name__)
        print("  hot:", *results)
        if surprise:
            _armed.append(surprise)
            print("  surprised:", _turn(function, poke, BaseException))
            assert not _armed, "the case never pokes"
            for _ in range(TURNS_AFTERWARDS):
                print("  afterwards:", _turn(function, poke, Exception))
        sys.stdout.flush()
        return function

    return run


def vary(function, usual, *others):
    """Makes `function(make)` hot with `usual` as `make`, and then gives it another.

        vary(lambda make: len(make()), lambda: [1, 2], lambda: None)

    Each of the others meets a fresh copy, and stays until that may have been compiled again.
    `make` is called through C, so compiled code gets its result as a temporary, without an exit.
    """

    def results(copy, make, turns):
        return dict.fromkeys(_turn(copy, make, Exception) for _ in range(turns))

    usual = functools.partial(usual)
    print(f"{function.__name__}:{function.__code__.co_firstlineno}")
    for other in others or [usual]:
        copy = fresh(function)
        warm(functools.partial(_turn, copy, usual), copy.__code__)
        print("  hot:", *results(copy, usual, 1))
        print("  then:", *results(copy, functools.partial(other), TURNS // 2), flush=True)


def varied(usual, *others):
    """`vary` as a decorator."""
    return lambda function: vary(function, usual, *others)
