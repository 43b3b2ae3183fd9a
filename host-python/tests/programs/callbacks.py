"""C that seems to run no Python code, but answers signals, collects garbage or calls a handler."""

import _thread
import codecs
import collections
import functools
import signal
import sys

from harness import log, vary


def note(frame):
    log.append((frame.f_code.co_name, frame.f_lineno, sorted(frame.f_locals)))


signal.signal(signal.SIGUSR1, lambda number, frame: note(frame))


class Source(collections.defaultdict):
    """Leaves a signal pending when a key is missing. No call instruction sees that."""


def source(value, is_signalled):
    signals = map(_thread.interrupt_main, [signal.SIGUSR1] * is_signalled + [signal.SIGUSR2])
    values = map({None: value}.get, signals)
    return Source(functools.partial(next, values))


def check(function, value):
    vary(function, lambda: source(value, False), lambda: source(value, True))


def using(expression):
    namespace = {}
    # The signal may be answered a little later than by the interpreter, but on the same line.
    lines = "def use(make):", "table = make()", "x = table[0]", f"return sorted([{expression}])"
    exec("\n ".join(lines), namespace)
    return namespace["use"]


for expression in "str(x)", "repr(x)", "f'{x}'", "f'{x!r}'", "f'{x!s}'", "f'{x:5}'", "'%s' % x":
    for value in 5000, 1.5, "text":
        check(using(expression), value)
check(using("'%d' % x"), 5000)
check(using("f'{x:}'"), 1.5)
check(using("round(x, -3)"), 2**50)
check(using("range(-x, x, x)"), 2**59)


def strict(error):
    note(sys._getframe(1))
    return "?", error.end


codecs.register_error("strict", strict)
vary(using("x.encode()"), lambda: ["a"], lambda: ["\ud800"])


def convert(digits):
    note(sys._getframe(1))
    return 1


sys.set_int_max_str_digits(0)
sys.modules["_pylong"] = type(sys)("_pylong")
sys.modules["_pylong"].int_from_string = convert
vary(using("int(x)"), lambda: ["1"], lambda: ["1" * 7000])
