"""What every generated program can use. The worker provides LOG, COUNTERS and TOOL.

Classes have a `__repr__`, so that no address reaches a computation. Much of the code here calls
`poke`, which is how a surprise comes in the middle of an operator, a loop or a finalizer.
"""

# ruff: noqa: F401, F821

import builtins
import gc
import math
import sys
import types
import weakref
from array import array
from collections import Counter, defaultdict, deque, namedtuple
from math import floor, sqrt

INF = float("inf")
NAN = INF - INF
turn = 0
pending = []
references = []


def log(*values):
    LOG.append(repr(values))


def caught(error):
    places = []
    entry = error.__traceback__
    while entry:
        places.append((entry.tb_frame.f_code.co_name, entry.tb_lineno, entry.tb_lasti))
        entry = entry.tb_next
    log(error, places[:8], error.__cause__, error.__context__, error.__suppress_context__)


def failed(error):
    COUNTERS["turns_that_raised"] += 1
    caught(error)


def collect():
    """The order within a collection may differ, so its lines are sorted and no surprise comes."""
    waiting, before = pending[:], LOG.__len__()
    pending.clear()
    gc.collect()
    LOG[before:] = sorted(LOG[before:])
    pending.extend(waiting)


# Surprises within calls


def arm(surprise, pokes=0):
    pending.append(surprise)
    pending.extend([None] * pokes)


def poke(value=None):
    if pending:
        surprise = pending.pop()
        if surprise:
            COUNTERS["surprises_within_calls"] += 1
            surprise()
    return value


def frames():
    """The frames of the program and the prelude, from the one that poked outwards."""
    frame, found = sys._getframe(2), []
    while frame.f_code.co_filename in ("case", "prelude"):
        found.append(frame)
        frame = frame.f_back
    return found


def show_stack():
    log(
        [(frame.f_code.co_name, frame.f_lineno, frame.f_lasti) for frame in frames()],
        sys.exception(),
    )


def show_locals():
    for frame in frames():
        if frame.f_code.co_name != "<module>":
            log(frame.f_code.co_name, dict(frame.f_locals))


def write_local(name, value):
    for frame in frames():
        if frame.f_code.co_filename == "case" and name in frame.f_locals:
            frame.f_locals[name] = value


def change_local(name, change):
    for frame in frames():
        if name in frame.f_locals:
            change(frame.f_locals[name])


def keep_frames():
    KEPT[:] = [frame for frame in frames() if frame.f_code.co_name != "<module>"]


def drop_frames():
    log([(frame.f_code.co_name, frame.f_lineno, dict(frame.f_locals)) for frame in KEPT])
    KEPT.clear()


def fail(error):
    raise error


def observer(events, stop):
    """A function for `settrace` or `setprofile` that logs so many events."""

    def observe(frame, event, argument):
        nonlocal events
        # Whether the end of a generator that was already running shows depends on specialization.
        if event == "exception" and argument[0] is StopIteration:
            return observe
        if events > 0 and frame.f_code.co_filename in ("case", "prelude"):
            log(event, frame.f_code.co_name, frame.f_lineno, frame.f_lasti)
            events -= 1
            if not events:
                stop(None)
        return observe

    return observe


def trace(events, opcodes=False):
    observe = observer(events, sys.settrace)
    for frame in frames():
        frame.f_trace, frame.f_trace_opcodes = observe, opcodes
    sys.settrace(observe)


def profile(events):
    sys.setprofile(observer(events, sys.setprofile))


def monitor(name, events, code=None):
    event = getattr(sys.monitoring.events, name)

    def switch(mask):
        if code:
            sys.monitoring.set_local_events(TOOL, code, mask)
        else:
            sys.monitoring.set_events(TOOL, mask)

    def observe(where, offset, *_):
        nonlocal events
        # Whether a function's own line shows depends on whether its `RESUME` is specialized.
        if name == "LINE" and offset == where.co_firstlineno:
            return
        if where.co_filename in ("case", "prelude"):
            log(name, where.co_name, offset)
            events -= 1
            if events <= 0:
                switch(0)

    sys.monitoring.register_callback(TOOL, event, observe)
    switch(event)


def spy(function):
    """Wraps a function as a decorator or a patch would."""

    def wrapper(*arguments, **keywords):
        LOG.append("wrapped")
        return function(*arguments, **keywords)

    return wrapper


def elsewhere(function, **changes):
    """The same code with other globals."""
    other = types.FunctionType(
        function.__code__, globals() | changes, None, function.__defaults__, function.__closure__
    )
    other.__kwdefaults__ = function.__kwdefaults__
    return other


# Objects that log their death


class Mortal:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"Mortal({self.value!r})"

    def __del__(self):
        LOG.append(f"{self.value!r} dies")


class Witness(Mortal):
    def __del__(self):
        frame = sys._getframe(1)
        log(self.value, "dies in", frame.f_code.co_name, frame.f_lineno)
        poke()


class Phoenix(Mortal):
    def __del__(self):
        log(self.value, "rises")
        ASHES[:] = [self]


def watch(target):
    def gone(reference):
        frame = sys._getframe(1)
        log("gone in", frame.f_code.co_name, frame.f_lineno)
        poke()

    references.append(weakref.ref(target, gone))
    return target


# Shapes: all have the int x, the float y, and the same methods


class Base:
    __slots__ = ()
    sides = 3
    mark = Mortal("Base")

    def __repr__(self):
        return type(self).__name__

    def area(self):
        return self.x + self.sides

    def scale(self, by, plus=1, *, minus=0):
        return poke(by) * 2 + plus - minus

    @property
    def size(self):
        return poke(self.x)

    @size.setter
    def size(self, value):
        self.x = value

    @classmethod
    def make(cls, x):
        return cls(x, 0.5)

    @staticmethod
    def twice(value):
        return value + value


class Shape(Base):
    __match_args__ = ("x", "y")

    def __init__(self, x, y=1.5):
        self.x = x
        self.y = y


class Square(Shape):
    sides = 4
    mark = Mortal("Square")

    def __init__(self, x, y=2.5):
        super().__init__(x, y)
        poke()

    def area(self):
        return super().area() + super().sides

    @classmethod
    def make(cls, x):
        return super().make(x + 1)


class Blob(Base):
    sides = 0

    def __init__(self, x, y=0.25):
        self.y = y
        self.x = x

    def area(self):
        return -self.x


class Slotted(Base):
    __slots__ = ("__weakref__", "extra", "x", "y")

    def __init__(self, x, y=3.5):
        self.x, self.y = x, y


class Dynamic(Shape):
    def __init__(self, x, y=0.0):
        self.y = y

    def __getattr__(self, name):
        return poke(7)


class Forgiving(Shape):
    @property
    def size(self):
        if poke(turn) > 36 and turn & 1:
            raise AttributeError("size")
        return self.x

    @size.setter
    def size(self, value):
        self.x = value

    def __getattr__(self, name):
        return poke(8)


class Doomed(Shape):
    def __del__(self):
        log("a shape dies at line", sys._getframe(1).f_lineno)


# Special methods


class Number:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"Number({self.value!r})"

    def __add__(self, other):
        if isinstance(other, Number):
            return Number(self.value + other.value)
        return Number(poke(self.value) + other) if isinstance(other, int) else NotImplemented

    def __radd__(self, other):
        return poke(other) + self.value

    def __isub__(self, other):
        self.value -= other
        return self

    def __mul__(self, other):
        return NotImplemented

    def __matmul__(self, other):
        return self.value

    def __neg__(self):
        return Number(-self.value)

    def __lt__(self, other):
        return poke(self.value) < other.value if isinstance(other, Number) else NotImplemented

    def __eq__(self, other):
        return poke(self.value) == other.value if isinstance(other, Number) else NotImplemented

    def __hash__(self):
        return poke(1)

    def __bool__(self):
        return poke(self.value) > 2

    def __index__(self):
        return poke(1)

    def __call__(self, value, plus=0):
        return poke(value) + plus

    def __format__(self, specification):
        return poke(specification)


class Reflected(Number):
    def __radd__(self, other):
        return Number(-1)

    def __rmul__(self, other):
        return poke(self.value)


class Row:
    def __init__(self, items):
        self.items = list(items)

    def __repr__(self):
        return f"Row({self.items})"

    def __len__(self):
        return len(poke(self.items))

    def __getitem__(self, index):
        return poke(self.items)[index]

    def __setitem__(self, index, value):
        self.items[index] = value


class Countdown:
    def __init__(self, count):
        self.count = count

    def __iter__(self):
        return self

    def __next__(self):
        if poke(self.count) <= 0:
            raise StopIteration
        self.count -= 1
        return self.count

    def __del__(self):
        log("countdown", self.count)


class Manager:
    def __init__(self, swallows):
        self.swallows = swallows

    def __enter__(self):
        return poke(5)

    def __exit__(self, kind, error, traceback):
        log("exit", error, traceback and traceback.tb_lineno)
        return poke(self.swallows)

    async def __aenter__(self):
        return await pause(6)

    async def __aexit__(self, *details):
        return self.__exit__(*details)


class Int(int):
    def __add__(self, other):
        return poke(11)

    def __lt__(self, other):
        return True


class Float(float):
    def __rmul__(self, other):
        return poke(0.125)


class Str(str):
    def __len__(self):
        return poke(2)


class List(list):
    def __getitem__(self, index):
        return super().__getitem__(poke(index))

    def __iter__(self):
        return iter((9, 8, 7))


class Stack(list):
    pass


class Array(array):
    def __getitem__(self, index):
        return super().__getitem__(poke(index))


class Dict(dict):
    def __missing__(self, key):
        return poke(-1)


Pair = namedtuple("Pair", "left right")


class Echo(Mortal):
    """Its special methods give what ANSWERS has, which makes it when it is asked for."""

    def __len__(self):
        return poke(ANSWERS)["length"]()

    def __iter__(self):
        return poke(ANSWERS)["iterator"]()

    def __contains__(self, item):
        return poke(ANSWERS)["truth"]()

    def __le__(self, other):
        return poke(ANSWERS)["truth"]()

    def __ne__(self, other):
        del other
        return poke(ANSWERS)["truth"]()

    def __setitem__(self, key, value):
        return poke(ANSWERS)["nothing"]()

    def __delitem__(self, key):
        del key
        return poke(ANSWERS)["nothing"]()

    def __call__(self, first, *rest, **others):
        del others
        return poke(len(rest))

    def _store(self, value):
        return poke(ANSWERS)["nothing"]()

    field = property(None, _store)


class Truth(Echo):
    def __bool__(self):
        return poke(ANSWERS)["truth"]()

    def __ge__(self, other):
        return poke("reflected")


class Frozen:
    def __init__(self, value, *, other=None):
        object.__setattr__(self, "value", value)
        del other
        poke()

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        return poke(ANSWERS)["nothing"]()


class Made:
    def __new__(cls, value, other=None):
        del other
        return poke(ANSWERS)["made"](cls)


class Remade(Made):
    def __init__(self, *arguments, **keywords):
        log("initialized", arguments, keywords)


class Bag:
    def __init__(self, *items):
        self.items = items

    def __iter__(self):
        yield from poke(self.items)


def crowd():
    """Instances of more classes than a site tells apart, each with a method of its own."""
    members = []
    for number in range(8):
        namespace = {"poke": poke}
        body = ("return poke(self.x)", "other = 1; return other", "return self.sides")[number % 3]
        exec(compile(f"def area(self, other=None): {body}", "prelude", "exec"), namespace)
        base = (Shape, Blob, Slotted)[number % 3]
        members.append(type(f"Member{number}", (base,), {"area": namespace["area"]})(number))
    return members


class Trouble(Exception):
    pass


# Functions and generators


def f0(a, b=0.5, o=None, *, c=1):
    return poke(a) + c


def add(left, right=2, mortal=Mortal("default")):
    return left + right


def subtract(left, right=3, mortal=None):
    return left - right


def gather(first, /, *rest, key=0, **others):
    return first + len(rest) + key + len(others)


def swallow(argument):
    del argument
    return LOG.__len__()


def forget(first, second=None, *rest, key=Mortal("keyword default"), **others):
    del second, others
    return poke(len(rest))


def hold(first, second=None, *rest, **others):
    yield poke(len(rest))


def couple(left, right):
    return left, right


def adder(amount):
    return lambda value: value + amount


def descend(depth):
    return descend(depth - 1) + 1 if depth > 0 else poke(0)


def room():
    """How many more calls the recursion limit allows."""
    try:
        return room() + 1
    except RecursionError:
        return 0


def show_room():
    # A specialized call of a class adds a hidden frame, which counts against the limit.
    if "__init__" not in [frame.f_code.co_name for frame in frames()]:
        sys.setrecursionlimit(90)
        log(room())


def count(limit):
    for number in range(limit):
        yield poke(number)


def guarded(limit):
    mortal = Mortal("generator")
    try:
        yield from count(limit)
    finally:
        log("closed", mortal)


@types.coroutine
def pause(value):
    return (yield value) or value


async def ticks(limit):
    for number in range(limit):
        yield await pause(number)


def drive(coroutine):
    try:
        while True:
            coroutine.send(None)
    except StopIteration as stop:
        return stop.value


# Values with steady types, until a surprise changes them

G, H, LIMIT = 7, 2.5, 3
KEPT, ASHES = [], []
INTS = [3, -7, 1500, 12]
FLOATS = [1.5, -0.25, 1e3, 7.0]
STRS = ["abc", "hello", "a b c", "xyz"]
LISTS = [[1, 2, 3], [4, 5000, 6, 7]]
TUPLES = [(1, 2, 3), (-4, 5000, 6)]
ARRAYS = [array("h", [1, -2, 3]), array("h", [4, 5000, 6, 7])]
DICTS = [{0: 1, 1: 2, "k": 3}, {1: 5000, 0: -1, "k": 4}]
SHAPE, SQUARE, BLOB, SLOTTED = Shape(1), Square(2), Blob(3), Slotted(4)
SHAPES = [SHAPE, Shape(5)]
MIXED = [SHAPE, SQUARE, BLOB, SLOTTED, Dynamic(0)]
CROWD = crowd()
CALLEES = [member.area for member in CROWD]
ANSWERS = {
    "length": lambda: 2,
    "truth": lambda: turn & 1 == 0,
    "iterator": lambda: iter((4, 5)),
    "nothing": lambda: None,
    "made": object.__new__,
}
SPREAD = [(1, 2), {"key": 3}]
NUMBER = Number(4)
MORTAL = Mortal("global")
plus_five = adder(5)
module = types.ModuleType("module")
module.value, module.add = 9, add
