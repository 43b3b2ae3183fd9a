"""Monkey-patching of each thing that compiled code relies on, between two uses of it."""

# ruff: noqa: E501

import builtins
import math
import types

from harness import case, fresh

SOURCE = """
import math

SCALE = 2

class Base:
    sides = 3
    def area(self):
        return self.x * self.sides
    @property
    def size(self):
        return self.x
    @classmethod
    def make(cls):
        return cls()
    @staticmethod
    def unit():
        return 1
    def __add__(self, other):
        return other
    def __getitem__(self, index):
        return index

class Shape(Base):
    def __init__(self):
        self.x = 5
    def area(self):
        return super().area() + 1

class Other:
    sides = x = 7
    area = unit = make = __add__ = __getitem__ = lambda *_: 70
    size = 71

def add(left, right=1, *, more=0):
    return left + right + more

def subtract(left, right=2, *, more=0):
    return left - right

def adder(amount):
    return lambda value: value + amount

shape, plus = Shape(), adder(3)

def read():
    return (
        SCALE, len("abc"), abs(-2), math.sqrt(4.0), math.pi, list(range(2)), isinstance(shape, Shape),
        shape.x, shape.sides, shape.area(), shape.size, shape.unit(), shape + 1, shape[2], bool(shape),
        Shape().x, type(shape.make()).__name__, Shape.sides, add(SCALE), plus(1),
    )

def patched_between_two_reads(poke):
    before = read()
    poke()
    return before, read()
"""

PATCHES = """
SCALE = 2.5
del SCALE
globals().update(SCALE=9)
del SCALE; builtins.SCALE = 8
len = lambda sized: 0
builtins.abs = lambda value: "patched"
builtins.range = lambda stop: "ab"
math.sqrt = lambda value: -1
math.pi = 3
math = types.SimpleNamespace(sqrt=str, pi=0)
shape.x = 2**70
del shape.x
shape.sides = 10
shape.area = lambda: "own"
vars(shape)["x"] = 0.5
vars(shape)["size"] = "hidden by the property"
shape.__dict__ = {"x": 6}
shape.__class__ = Other
Shape.__bases__ = (type("New", (Base,), {"sides": 11}),)
Base.sides = 4
Shape.sides = 4.5
Base.area = lambda self: 0
del Shape.area
Base.x = property(lambda self: 12, lambda self, value: None)
Base.size = 13
Base.size.__init__(lambda self: 14)
Base.unit = lambda self: 15
Base.make = staticmethod(list)
Base.__add__ = lambda self, other: NotImplemented
Base.__getitem__ = lambda self, index: -index
Base.__len__ = lambda self: 0
Base.__getattribute__ = lambda self, name: 16 if name == "x" else object.__getattribute__(self, name)
Base.__setattr__ = lambda self, name, value: object.__setattr__(self, name, -value)
Shape.__init__ = lambda self: setattr(self, "x", 17)
Shape.__new__ = lambda cls: Other()
Shape = Other
for count in range(2000): Base.sides = Base.sides + 1
add = subtract
add.__code__ = subtract.__code__
Base.area.__code__ = (lambda self: 18).__code__
add.__defaults__ = (19,)
add.__defaults__ = None
add.__kwdefaults__["more"] = 20
plus.__closure__[0].cell_contents = 0.25
del plus.__closure__[0].cell_contents
read = types.FunctionType(read.__code__, globals() | {"SCALE": 21})
"""

ORIGINALS = [(vars(module), dict(vars(module))) for module in (builtins, math)]

for patch in PATCHES.strip().splitlines():
    print(patch)
    namespace = {"builtins": builtins, "types": types}
    exec(compile(SOURCE, "source", "exec"), namespace)
    run = case(lambda frame: exec(patch, namespace), also=[namespace["read"]])
    run(namespace["patched_between_two_reads"])
    for module, original in ORIGINALS:
        module.update(original)
    vars(builtins).pop("SCALE", None)


class Plain:
    def __init__(self):
        self.x = 0


for write in [
    lambda table, value: table.__setitem__("x", value),
    lambda table, value: table.update(x=value),
    lambda table, value: (table.pop("x"), table.setdefault("x", value)),
]:

    @case()
    @fresh
    def an_attribute_is_written_through_the_dict(poke):
        plain = Plain()
        table, seen = plain.__dict__, []
        for number in range(3):
            before = plain.x
            table["x"] = [number]
            # This takes the old value's memory, if that has been freed.
            other = [-1]
            seen.append((before, plain.x, other))
            write(table, [number + 10])
            seen.append(plain.x)
        return seen


@case()
def an_entry_is_written_through_the_attribute(poke):
    plain = Plain()
    table = plain.__dict__
    before = table["x"]
    plain.x = 1
    return before, table["x"]


class Fallible:
    __slots__ = ("error", "slot")

    @property
    def size(self):
        if self.error:
            raise self.error
        return 1

    @property
    def nested(self):
        return self.size + self.slot


class Forgiving(Fallible):
    def __getattr__(self, name):
        return len(name)


for cls, patch in [
    (Forgiving, "fallible.error = AttributeError"),
    (Forgiving, "fallible.error = KeyError"),
    (Forgiving, "del fallible.slot"),
    (Fallible, "fallible.error = AttributeError"),
    (Fallible, "fallible.error = AttributeError; Fallible.__getattr__ = Forgiving.__getattr__"),
]:
    fallible = cls()
    fallible.error, fallible.slot = None, 2

    @case(lambda frame: exec(patch, globals()))
    @fresh
    def getattr_takes_over_from_a_descriptor_that_raises(poke):
        poke()
        return fallible.size, fallible.nested, fallible.slot
