"""Compiled code and feedback keep nothing alive, whether the code is dropped or stays."""

import gc
import types
import weakref

from harness import Mortal, log, warm

gc.disable()

SOURCE = """
class Shape:
    sides = 3
    def __init__(self):
        self.x = 1
    def area(self):
        return self.x * self.sides

def helper(value, default=Mortal("default")):
    return value + 1

def closure():
    held = Mortal("cell")
    return lambda: held.name

constant, shape, read_cell = Mortal("global"), Shape(), closure()

def work():
    total = 0
    for _ in range(3):
        total += helper(shape.area()) + Shape().x + len(constant.name) + len(read_cell())
    return total
"""


def load():
    module = types.ModuleType("loaded")
    module.Mortal = Mortal
    exec(compile(SOURCE, "source", "exec"), vars(module))
    warm(module.work, module.work.__code__, module.helper.__code__)
    return module


def report(title, references):
    print(title, "at once:", [reference() is None for reference in references], log)
    log.clear()
    gc.collect()
    print("  collected:", [reference() is None for reference in references], len(log))
    log.clear()


def weakly(*objects):
    return [weakref.ref(each) for each in objects]


module = load()
references = weakly(module, module.Shape, module.work, module.work.__code__, module.constant)
references += weakly(module.helper.__code__, module.Shape.area.__code__)
del module
report("a whole module", references)

module = load()
code, references = module.work.__code__, weakly(module.Shape, module.helper, module.constant)
del module
report("all but the hot code", references)

for name in "constant", "shape", "helper", "read_cell", "work":
    module = load()
    references = weakly(getattr(module, name))
    if name in ("helper", "work"):
        references += weakly(getattr(module, name).__code__)
    delattr(module, name)
    report(name, references)
    del module
    report("  the rest", [])

module = load()
references = weakly(module.Shape.area, module.Shape.area.__code__)
del module.Shape.area
report("a method", references)


def use(shape, function, owner):
    return (
        shape.area() + shape.x + function(1) + owner.Shape().sides + isinstance(shape, owner.Shape)
    )


# The last few are used too seldom to be compiled in: only feedback knows them.
for turns in None, 1, 2, 5, 20:
    module = load()
    if turns is None:
        warm(lambda: use(module.shape, module.helper, module), use.__code__)
    for _ in range(turns or 0):
        use(module.shape, module.helper, module)
    references = weakly(module, module.shape, module.Shape, module.helper, module.helper.__code__)
    module = None
    report("what a lasting function has seen", references)
