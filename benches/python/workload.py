"""A fixed piece of work that can be done again and again, and its latest result."""

from collections.abc import Callable
from time import perf_counter


class Workload:
    """A function that is timed from its call to its return."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function
        self.result: object = None
        self.kept: list[object] = []
        # Gives something more to compare between engines, once the timing is over.
        self.probe: Callable[[], object] = lambda: None

    def call(self) -> float:
        """Does the work once, and gives the seconds of it that count."""
        self.result = None
        self.kept.clear()
        start = perf_counter()
        self.result = self.function()
        return perf_counter() - start


class SelfTimedWorkload(Workload):
    """A function that returns its own time, so as to leave its set-up out."""

    function: Callable[[], float]

    def call(self) -> float:
        self.kept.clear()
        return self.function()
