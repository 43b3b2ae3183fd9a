"""A fixed piece of work that can be done again and again, and its latest result."""

from collections.abc import Callable
from time import perf_counter


class Workload:
    """A function that is timed from its call to its return."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function
        self.result: object = None
        # Gives something more to compare between engines, once the timing is over.
        self.probe: Callable[[], object] = lambda: None

    def call(self) -> float:
        """Does the work once, and gives the seconds of it that count."""
        self.result = None
        start = perf_counter()
        self.result = self.function()
        return perf_counter() - start


class SelfTimedWorkload(Workload):
    """A function that returns its own time, so as to leave its set-up out."""

    def __init__(self, function: Callable[[], float]) -> None:
        super().__init__(function)
        self.call = function  # type: ignore[method-assign]
