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

ASYNC_TREES = [
    *("none", "io", "memoization", "cpu_io_mixed"),
    *("eager", "eager_io", "eager_memoization", "eager_cpu_io_mixed"),
]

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
    "chameleon": application("chameleon"),
    "crypto_pyaes": application("crypto_pyaes"),
    "django_template": application("django_template"),
    "docutils": application("docutils"),
    "dulwich_log": application("dulwich_log"),
    "html5lib": application("html5lib"),
    "mako": application("mako"),
    **{
        name: application("networkx", name)
        for name in ("connected_components", "k_core", "shortest_path")
    },
    "sphinx": application("sphinx"),
    "sqlalchemy_declarative": application("sqlalchemy_declarative"),
    "sqlalchemy_imperative": application("sqlalchemy_imperative"),
    **{
        f"sqlglot_v2_{task}": application("sqlglot_v2", task)
        for task in ("normalize", "optimize", "parse", "transpile")
    },
    **{f"sympy_{task}": application("sympy") for task in ("expand", "integrate", "str", "sum")},
    "tomli_loads": application("tomli_loads"),
    "xdsl_constant_fold": application("xdsl"),
    "yaml": application("yaml"),
    "async_generators": other("async_generators"),
    **{
        f"async_tree_{tree}{ending}": other("async_tree", f"{tree} {option}")
        for tree in ASYNC_TREES
        for ending, option in (("", ""), ("_tg", "--task-groups"))
    },
    **{
        f"{code}_{size}": other("base64")
        for code in ("ascii85", "base16", "base32", "base64", "base85")
        for size in ("small", "large")
    },
    "urlsafe_base64_small": other("base64"),
    "bpe_tokeniser": other("bpe_tokeniser"),
    "coverage": other("coverage"),
    "create_gc_cycles": other("gc_collect"),
    "deepcopy_memo": other("deepcopy", loops=500),
    "deepcopy_reduce": other("deepcopy", loops=5000),
    "gc_traversal": other("gc_traversal", loops=20),
    "json_dumps": other("json_dumps"),
    "json_loads": other("json_loads"),
    "logging_format": other("logging", loops=200),
    "logging_silent": other("logging", loops=20_000),
    "logging_simple": other("logging", loops=200),
    "many_optionals": other("argparse", "many_optionals"),
    "subparsers": other("argparse", "subparsers"),
    "decimal_factorial": other("decimal_factorial"),
    "decimal_pi": other("decimal_pi"),
    "quadtree_nbody": other("barnes_hut"),
    "mdp": other("mdp"),
    "pathlib": other("pathlib"),
    **{
        name: other("pickle", name, loops=50)
        for name in ("pickle", "pickle_dict", "pickle_list", "unpickle", "unpickle_list")
    },
    "pickle_pure_python": other("pickle", "--pure-python pickle"),
    "unpickle_pure_python": other("pickle", "--pure-python unpickle", loops=5),
    "pidigits": other("pidigits"),
    "pprint_pformat": other("pprint"),
    "pprint_safe_repr": other("pprint"),
    **{name: other(name) for name in ("regex_compile", "regex_dna", "regex_effbot", "regex_v8")},
    "richards_super": other("richards_super"),
    "scimark_sparse_mat_mult": other("scimark", loops=20),
    "sqlite_synth": other("sqlite_synth", loops=20_000),
    "telco": other("telco"),
    "typing_runtime_protocols": other("typing_runtime_protocols", loops=100),
    "unpack_sequence": other("unpack_sequence", loops=2000),
    **{
        f"xml_etree_{task}": other("xml_etree")
        for task in ("generate", "iterparse", "parse", "process")
    },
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
    source = str(benchmark.folder / "run_benchmark.py")
    vars(script).update(__file__=source, __builtins__=builtins)
    sys.argv = [source, *benchmark.options]
    sys.path[:1] = [str(benchmark.folder), str(benchmark.packages)]
    site.addsitedir(str(benchmark.packages))
    try:
        SourceFileLoader("__main__", source).exec_module(script)
    except Finished:
        return
    sys.exit(f"{source} has no benchmark named {name}")
