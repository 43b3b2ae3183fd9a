"""Runs one benchmark program in this process, and reports `name: value` lines on stderr.

The engine is chosen from outside, by `RIPCORD=1`, `PYTHON_JIT=1` or `--cinderx`, so that the same
command runs by hand under a profiler. The amount of work comes from the arguments alone, so
that every engine does the same. Only `--calibrate` goes by the clock, to find those arguments.
"""

import argparse
import importlib
import re
import resource
import sys
import zlib
from pathlib import Path
from time import perf_counter, process_time
from types import ModuleType

import suite
from catalogue import BENCHMARKS, LEFT_OUT
from workload import Workload

OWN_SETS = {"ordinary": "programs", "libraries": "libraries"}
WHOLE_SECONDS = 1.5
BATCH_SECONDS = 0.08
# How many batches to time if a call takes under so many seconds. Long calls even out their noise.
SAMPLES = [(0.15, 5), (0.6, 3), (float("inf"), 2)]


def own_programs() -> dict[str, str]:
    """The set of each program that is kept here, by name."""
    return {
        source.stem: set_name
        for set_name, folder in OWN_SETS.items()
        for source in sorted((Path(__file__).parent / folder).glob("[!_]*.py"))
    }


def list_programs() -> None:
    """Prints each name and set, and then any requirements file and where to install it."""
    for name, benchmark in BENCHMARKS.items():
        requirements = benchmark.folder / "requirements.txt"
        needs = [requirements, benchmark.packages] if requirements.exists() else []
        print(name, benchmark.set_name, *needs, sep="\t")
    for name, set_name in own_programs().items():
        print(name, set_name, sep="\t")


def report(name: str, value: object) -> None:
    print(f"{name}: {value}", file=sys.stderr)


def time_batch(workload: Workload, calls: int) -> float:
    """The processor time of one call, as the mean of `calls`, without the workload's set-up."""
    start, wall_start = process_time(), perf_counter()
    timed = 0.0
    for _ in range(calls):
        timed += workload.call()
    share = timed / (perf_counter() - wall_start)
    return share * (process_time() - start) / calls


def repeat(workload: Workload, calls: int) -> None:
    for _ in range(calls):
        workload.call()


def calibrate(workload: Workload, options: argparse.Namespace) -> None:
    """Makes the calls of a whole run, and chooses the options that do the same work again."""
    start = process_time()
    calls, more = 0, 1
    while more > 0:
        repeat(workload, more)
        calls += more
        call_seconds = (process_time() - start) / calls
        more = min(calls, round((WHOLE_SECONDS - process_time()) / call_seconds))
    options.batch = max(1, round(BATCH_SECONDS / call_seconds))
    options.samples = next(count for seconds, count in SAMPLES if call_seconds < seconds)
    report("arguments", f"{calls} --samples {options.samples} --batch {options.batch}")


def measure(workload: Workload, options: argparse.Namespace, cinderx: ModuleType | None) -> None:
    """The calls of the whole run are also the warm-up for the samples."""
    if options.calibrate:
        calibrate(workload, options)
    else:
        repeat(workload, options.calls)
    end_of_whole = process_time()
    report("peak_kilobytes", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    results = [repr(workload.result)]
    if options.samples:
        if cinderx:
            # It compiles on another thread, which is part of warming up.
            cinderx.wait_for_background_compiles()
        samples = [time_batch(workload, options.batch) for _ in range(options.samples)]
        report("warm_seconds", min(samples))
        results.append(repr(workload.result))
    results.append(repr(workload.probe()))
    without_addresses = re.sub(r" at 0x[0-9a-f]+", "", "\n".join(results))
    report("checksum", zlib.crc32(without_addresses.encode()))
    if options.print_result:
        print(without_addresses)
    report("seconds_after_whole", process_time() - end_of_whole)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Runs one benchmark program.")
    parser.add_argument("name", nargs="?", help="the program; without one, they are listed")
    parser.add_argument("calls", nargs="?", type=int, default=1, help="how often to call it")
    parser.add_argument("--samples", type=int, default=0, help="then time this many batches")
    parser.add_argument("--batch", type=int, default=1, help="the calls in a timed batch")
    parser.add_argument("--calibrate", action="store_true", help="choose those three numbers")
    parser.add_argument("--print-result", action="store_true", help="print what is checksummed")
    parser.add_argument("--left-out", action="store_true", help="list what cannot run, and why")
    parser.add_argument("--cinderx", action="store_true", help="switch CinderX's JIT on")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.left_out:
        print(*(f"- {name}: {reason}" for name, reason in LEFT_OUT.items()), sep="\n")
        return
    if options.name is None:
        list_programs()
        return
    cinderx = importlib.import_module("cinderx.jit") if options.cinderx else None
    if cinderx:
        cinderx.auto()
        if not cinderx.is_enabled():
            sys.exit("CinderX cannot compile on this interpreter")

    def run(workload: Workload) -> None:
        measure(workload, options, cinderx)

    if options.name in BENCHMARKS:
        suite.run(options.name, run)
    elif set_name := own_programs().get(options.name):
        run(Workload(importlib.import_module(f"{OWN_SETS[set_name]}.{options.name}").run))
    else:
        sys.exit(f"no program is named {options.name}; give no name to list them")
    report("python_jit", sys._jit.is_enabled())
    if cinderx:
        report("functions_compiled", len(cinderx.get_compiled_functions()))


if __name__ == "__main__":
    main()
