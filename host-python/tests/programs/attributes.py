"""Attributes at sites that meet many classes, and through `getattr` and `hasattr`."""

import types

from harness import Mortal, case, log, vary


def family():
    def init(self):
        self.value = Mortal("old")

    def member(number):
        namespace = {"__init__": init, "shared": number, "method": lambda self: number}
        return type(f"Class{number}", (), namespace | ({"__slots__": ["value"]} if number else {}))

    plain = [type(f"Plain{number}", (member(0),), {}) for number in range(5)]
    return [*plain, member(1), member(2), member(3)]


class Descriptor:
    pass


def with_dict(instance):
    vars(instance)
    return instance


def with_own_dict(instance):
    instance.__dict__ = {1: 2, "value": 3, "shared": 4, "method": lambda: 5}
    return instance


def emptied(instance):
    del instance.value
    return instance


def shadowed(instance):
    instance.shared, instance.method, instance.absent = "own", lambda: "own", "present"
    return instance


class Lenient:
    def __getattr__(self, name):
        return lambda: name

    def __setattr__(self, name, value):
        log.append(name)


CLASSES = family()
Derived = type("Derived", (CLASSES[0],), {"value": 1, "method": int})
ODD = [
    lambda: with_dict(CLASSES[0]()),
    lambda: with_own_dict(CLASSES[1]()),
    lambda: emptied(CLASSES[2]()),
    lambda: emptied(CLASSES[-1]()),
    lambda: shadowed(CLASSES[3]()),
    lambda: types.SimpleNamespace(value=1, shared=2, method=int),
    lambda: Derived,
    lambda: types.ModuleType("module"),
    Lenient,
    lambda: None,
]


def instances(*extra):
    return [make() for make in (*CLASSES, *extra)]


def show(value):
    log.append("function" if callable(value) else repr(value))


def load(make):
    for each in make():
        show(each.shared)
        show(each.method())
        show(each.value)


def ask(make):
    for each in make():
        for name in "value", "shared", "method", "absent":
            log.append(hasattr(each, name))
            show(getattr(each, name, Mortal("default")))


def store(make):
    for each in make():
        each.value = Mortal("new")
        log.append("stored")
    return list(getattr(each, "__dict__", ()))


for function in load, ask, store:
    vary(function, instances, *(lambda odd=odd: instances(odd) for odd in ODD))

for name in "value", "".join(["val", "ue"]), "absent", 1:
    vary(
        lambda make: repr(getattr(CLASSES[0](), make())),
        lambda: "value",
        lambda name=name: name,
    )


def patched(change):
    classes = family()
    classes[0].shared = Descriptor()
    kept = [cls() for cls in classes]

    @case(lambda frame: change(classes))
    def a_class_changes(poke):
        poke()
        for each in kept:
            each.value = 1
            log.append((each.value, each.method(), type(each.shared), hasattr(each, "absent")))


patched(lambda classes: setattr(classes[1], "value", property(lambda self: 2, lambda *_: None)))
patched(lambda classes: setattr(classes[1].__base__, "method", staticmethod(int)))
patched(lambda classes: setattr(classes[-1], "absent", None))
patched(lambda classes: setattr(classes[2], "__getattr__", lambda self, name: 3))
patched(lambda classes: setattr(Descriptor, "__get__", lambda *_: 4.0))


class Restless:
    """It has changed so often that CPython gives it no more versions."""


for number in range(2000):
    Restless.other = number
    assert Restless().other == number


@case()
def a_class_without_a_version_changes(poke):
    for each in *instances()[:5], Restless():
        for shared in bytes, None:
            Restless.other = shared and shared(300)
            each.other = 1
    return each.other
