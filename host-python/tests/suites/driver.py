"""Runs a part of another project's test suite, and records each case's result as it comes.

    python driver.py regrtest|pytest RECORD NAME ARGUMENTS...

RECORD gets the lines `pass ID`, `fail ID` and `counter NAME NUMBER`, which xtask compares with
stock's. The exit status is 0 even if cases fail, so any other status means a crash.
"""

import os
import sys

# Bound now, because tests replace these in `os`.
from os import close, getpid, write
from os import open as open_descriptor


class Record:
    def __init__(self, path):
        self.path = path
        self.process = getpid()
        self.has_failure = False

    def add(self, kind, text):
        if getpid() != self.process:
            return  # A forked child has strayed back into the runner.
        self.has_failure |= kind == "fail"
        # Not kept open, because tests close and count descriptors.
        descriptor = open_descriptor(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        write(descriptor, f"{kind} ".encode() + text.encode("unicode_escape") + b"\n")
        close(descriptor)


def run_regrtest(record, name, arguments):
    from test import support
    from test.libregrtest import main, testresult

    class Result(testresult.RegressionTestResult):
        def addSuccess(self, test):
            record.add("pass", test.id())
            super().addSuccess(test)

        def addError(self, test, error):
            record.add("fail", test.id())
            super().addError(test, error)

        def addFailure(self, test, error):
            record.add("fail", test.id())
            super().addFailure(test, error)

        def addUnexpectedSuccess(self, test):
            record.add("fail", test.id())
            super().addUnexpectedSuccess(test)

        def addSubTest(self, test, subtest, error):
            if error is not None:
                record.add("fail", test.id())
            super().addSubTest(test, subtest, error)

    testresult.RegressionTestResult = Result
    sys.argv[1:] = ["--verbose", *arguments, name]
    try:
        main.main()
    except SystemExit as ending:
        if support.environment_altered:
            record.add("fail", f"{name}:environment")
        return ending.code


def run_pytest(record, name, arguments):
    import pytest

    class Plugin:
        def pytest_collectreport(self, report):
            if report.failed:
                record.add("fail", f"{name}/{report.nodeid}")

        def pytest_runtest_logreport(self, report):
            if report.failed or (report.passed and report.when == "call"):
                record.add("fail" if report.failed else "pass", f"{name}/{report.nodeid}")

    options = ["-p", "no:cacheprovider", "--continue-on-collection-errors"]
    return pytest.main([*options, *arguments], plugins=[Plugin()])


def main():
    runner, path, name, *arguments = sys.argv[1:]
    record = Record(path)
    # Looked up first, because tests empty `sys.modules`.
    ripcord = sys.modules.get("ripcord")
    status = {"regrtest": run_regrtest, "pytest": run_pytest}[runner](record, name, arguments)
    if status != 0 and not record.has_failure:
        record.add("fail", f"{name}:status")
    if ripcord:
        for counter, number in ripcord.stats().items():
            record.add("counter", f"{counter} {number}")


if __name__ == "__main__":
    main()
