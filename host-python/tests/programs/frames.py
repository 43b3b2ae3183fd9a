"""`sys._getframe`, `f_back`, `f_locals`, and the identity of what locals hold."""

# ruff: noqa: F841

import inspect
import sys

from harness import Mortal, case, log, places, stack


def show(frame):
    log.append(places(frame))
    for each in stack(frame):
        log.append({name: value for name, value in each.f_locals.items() if name != "poke"})


class Box:
    def __init__(self, poke, size):
        self.poke = poke
        poke()

    def __repr__(self):
        return "Box"


def build(poke, size, *rest, scale=2.5, **others):
    real, pair = size * scale, (size, size + 1000)
    return Box(poke, real) and pair


@case(show, also=[build, Box.__init__])
def frames_of_inlined_calls_are_whole(poke):
    total = 1 << 62
    return [build(poke, size, 1, key=2) for size in range(2)]


class Special:
    def __init__(self, poke):
        self.poke = poke

    def __repr__(self):
        return "Special"

    @property
    def value(self):
        return self + 1

    def __add__(self, other):
        return self[other]

    def __getitem__(self, index):
        return self.poke()


@case(show)
def special_methods_have_frames(poke):
    return Special(poke).value


@case(lambda frame: frame.f_locals.update({"whole": 2.5, "real": 2**70, "cell": "c", "extra": 1}))
def locals_change_their_types(poke):
    whole, real, cell = 1, 0.5, 2
    for _ in range(3):
        whole, real = whole + 1, real * 2
        poke()
    return whole, real, (lambda: cell)(), sys._getframe().f_locals.get("extra")


def pass_on(poke):
    return poke()


@case(lambda frame: frame.f_back.f_locals.update({"value": 10}))
def an_operand_keeps_the_old_value(poke):
    value = 1
    return value + (pass_on(poke) or 0) + value


kept = []


def outlived(poke):
    mortal, count = Mortal("kept"), 1
    poke()
    count += 1
    return count


@case(kept.append, also=[outlived])
def a_frame_outlives_its_call(poke):
    outlived(poke)
    while kept:
        frame = kept.pop()
        log.append((frame.f_locals["count"], frame.f_lineno, frame.f_back is sys._getframe()))
        frame.clear()


@case()
def a_frame_is_one_object(poke):
    frame, lines = sys._getframe(), []
    for number in range(2):
        lines.append((frame.f_lineno, frame.f_locals["number"], frame is inspect.currentframe()))
        frame.f_locals["number"] = 5
        lines.append(number)
    return lines


@case()
def builtins_that_read_the_frame(poke):
    first, second = 1.5, 2
    del poke
    return locals(), dir(), eval("first + second"), globals()["__name__"]


def compare(frame):
    values = frame.f_locals
    log.append([values[name] is values[name + "_alias"] for name in ("real", "whole")])
    log.append(values["real"] is values["items"][0])


@case(compare)
def aliases_are_one_object(poke):
    real, whole = len(log) + 0.5, len(log) + 5000
    real_alias, whole_alias, items = real, whole, [real]
    poke()
    return real is real_alias, whole is whole_alias, whole is whole + 0, items[0] is real


def generate(poke):
    yield poke()


@case(show)
def a_generator_has_its_consumer_behind_it(poke):
    return [item for item in generate(poke)]


def keep_own_frame(poke):
    kept.append(sys._getframe())
    poke()
    return 1


@case(also=[keep_own_frame])
def a_frame_that_is_always_kept_ends_at_its_return(poke):
    keep_own_frame(poke)
    frame = kept.pop()
    return frame.f_lineno, frame.f_lasti
