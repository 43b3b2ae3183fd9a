"""Runs the benchmarks of the installed pyperformance package, with their default sizes.

Each is a script that hands its function and arguments to a `pyperf.Runner`. The script runs here
as `__main__`, with a stand-in for pyperf that passes the wanted function to the driver and starts
no process. So no workload or size is repeated in this project.
"""

import argparse
import builtins
import site
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.machinery import SourceFileLoader
from time import perf_counter
from types import ModuleType

from catalogue import BENCHMARKS
from workload import SelfTimedWorkload, Workload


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

    def offer(self, name: str, workload: Workload, **given: object) -> None:
        if name != self.name:
            return
        benchmark, script = BENCHMARKS[name], sys.modules["__main__"]
        exec(benchmark.prelude, vars(script))
        if benchmark.keeps:
            keep_results(script, benchmark.keeps, workload.kept)
        workload.probe = partial(evaluate, benchmark.probe, script, kept=workload.kept, **given)
        self.run(workload)
        raise Finished

    def bench_func(
        self, name: str, function: Callable[..., object], *arguments: object, **_: object
    ) -> None:
        workload = Workload(partial(function, *arguments))
        self.offer(name, workload, function=function, arguments=arguments)

    def bench_time_func(
        self, name: str, function: Callable[..., float], *arguments: object, **_: object
    ) -> None:
        workload = SelfTimedWorkload(partial(function, BENCHMARKS[self.name].loops, *arguments))
        self.offer(name, workload, function=function, arguments=arguments)

    def bench_async_func(
        self, name: str, function: Callable[..., Coroutine[None, None, object]], *arguments: object
    ) -> None:
        import asyncio

        with asyncio.Runner() as event_loop:
            self.offer(name, Workload(lambda: event_loop.run(function(*arguments))))

    def bench_command(self, name: str, command: list[str]) -> None:
        """Runs `python -m module ...` in this process, so that it has a warm figure too."""
        _python, _m, module, *arguments = command
        self.offer(name, Workload(partial(run_module, module, arguments)))


def run_module(module: str, arguments: list[str]) -> str:
    """Gives what a module prints when it is the main program."""
    import contextlib
    import io
    import runpy

    sys.argv[1:] = arguments
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_module(module, run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
    return output.getvalue()


def keep_results(script: ModuleType, path: str, kept: list[object]) -> None:
    """Makes the function that the script knows as `path` add its results to `kept`."""
    function = eval(path, vars(script))

    def keep(*arguments: object, **keywords: object) -> object:
        kept.append(function(*arguments, **keywords))
        return kept[-1]

    owner, _, name = path.rpartition(".")
    setattr(eval(owner, vars(script)) if owner else script, name, keep)


def evaluate(source: str, script: ModuleType, **names: object) -> object:
    """Runs statements in the script's globals, and gives the value of the last."""
    import ast

    vars(script).update(names)
    *steps, value = map(ast.unparse, ast.parse(source).body)
    exec("\n".join(steps), vars(script))
    return eval(value, vars(script))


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
    source = str(benchmark.folder / "run_benchmark.py")
    vars(script).update(__file__=source, __builtins__=builtins)
    sys.argv = [source, *benchmark.options]
    sys.path[:1] = [str(benchmark.folder), str(benchmark.packages)]
    # 2to3 brings its own lib2to3, and would otherwise install it.
    sys.path.append(str(benchmark.folder / "vendor/src"))
    site.addsitedir(str(benchmark.packages))
    try:
        SourceFileLoader("__main__", source).exec_module(script)
    except Finished:
        return
    sys.exit(f"{source} has no benchmark named {name}")
