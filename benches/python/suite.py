"""Runs the benchmarks of the installed pyperformance package, with their default sizes.

Each is a script that hands its function and arguments to a `pyperf.Runner`. The script runs here
as `__main__`, with a stand-in for pyperf that passes the wanted function to the driver and starts
no process. So no workload or size is repeated in this project.
"""

import argparse
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from time import perf_counter
from types import ModuleType

from workload import SelfTimedWorkload, Workload


class Benchmark:
    """One of a script's functions.

    `loops` is for functions that take a count and would otherwise do little but their set-up.
    `probe` is an expression in the script's globals, for those that return no result to compare.
    """

    def __init__(
        self, set_name: str, script: str, options: str = "", loops: int = 1, probe: str = "None"
    ) -> None:
        self.set_name = set_name
        self.script = script
        self.options = options.split()
        self.loops = loops
        self.probe = probe

    @property
    def folder(self) -> Path:
        package = PathFinder.find_spec("pyperformance")
        if package is None or package.origin is None:
            sys.exit("pyperformance is not installed")
        return Path(package.origin).parent / "data-files/benchmarks" / f"bm_{self.script}"

    @property
    def packages(self) -> Path:
        """Where its requirements go. Each script has its own folder, as their pins differ."""
        return Path(sys.prefix) / "benchmark-packages" / self.script


named = partial(Benchmark, "named")
application = partial(Benchmark, "applications")
other = partial(Benchmark, "others")

# The keys are the names that the scripts give to pyperf.
BENCHMARKS = {
    "richards": named("richards"),
    "deltablue": named("deltablue"),
    "raytrace": named("raytrace"),
    "chaos": named("chaos", probe="random.random()"),
    "go": named("go"),
    "hexiom": named("hexiom"),
    "nbody": named("nbody", probe="report_energy()"),
    "spectral_norm": named("spectral_norm", probe="eval_AtA_times_u([1.0] * DEFAULT_N)"),
    "float": named("float"),
    "scimark_sor": named("scimark"),
    "scimark_fft": named("scimark"),
    "scimark_monte_carlo": named("scimark", probe="MonteCarlo(10_000)"),
    "scimark_lu": named("scimark"),
    "fannkuch": named("fannkuch"),
    "pyflate": named("pyflate"),
    "meteor_contest": named("meteor_contest"),
    "comprehensions": named(
        "comprehensions", loops=2000, probe="WidgetTray(1, make_some_widgets()).sorted_widgets"
    ),
    "deepcopy": named("deepcopy", loops=50),
    "nqueens": named("nqueens", probe="list(n_queens(6))"),
    "generators": named("generators", probe="list(tree(range(1000)))"),
    "coroutines": named("coroutines"),
}


class Finished(BaseException):
    """Leaves a script once its benchmark has run, through the script's own clean-up."""


class Runner:
    """As much of `pyperf.Runner` as the scripts use."""

    def __init__(self, name: str, run: Callable[[Workload], None], **_: object) -> None:
        self.name = name
        self.run = run
        self.argparser = argparse.ArgumentParser()
        self.metadata: dict[str, object] = {}

    def parse_args(self) -> argparse.Namespace:
        return self.argparser.parse_args(namespace=argparse.Namespace(worker=True))

    def offer(self, name: str, workload: Workload) -> None:
        if name == self.name:
            workload.probe = partial(eval, BENCHMARKS[name].probe, vars(sys.modules["__main__"]))
            self.run(workload)
            raise Finished

    def bench_func(
        self, name: str, function: Callable[..., object], *arguments: object, **_: object
    ) -> None:
        self.offer(name, Workload(partial(function, *arguments)))

    def bench_time_func(
        self, name: str, function: Callable[..., float], *arguments: object, **_: object
    ) -> None:
        loops = BENCHMARKS[self.name].loops
        self.offer(name, SelfTimedWorkload(partial(function, loops, *arguments)))

    def bench_async_func(
        self, name: str, function: Callable[..., Coroutine[None, None, object]], *arguments: object
    ) -> None:
        import asyncio

        with asyncio.Runner() as event_loop:
            self.offer(name, Workload(lambda: event_loop.run(function(*arguments))))


def run(name: str, run_workload: Callable[[Workload], None]) -> None:
    """Runs a benchmark's script, and gives its workload to `run_workload`."""
    benchmark = BENCHMARKS[name]
    pyperf = sys.modules["pyperf"] = ModuleType("pyperf")
    vars(pyperf).update(
        Runner=partial(Runner, name, run_workload),
        perf_counter=perf_counter,
        python_implementation=lambda: sys.implementation.name,
    )
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = str(benchmark.folder / "run_benchmark.py")
    sys.argv = [script.__file__, *benchmark.options]
    sys.path[:1] = [str(benchmark.folder), str(benchmark.packages)]
    try:
        SourceFileLoader("__main__", script.__file__).exec_module(script)
    except Finished:
        return
    sys.exit(f"{script.__file__} has no benchmark named {name}")
