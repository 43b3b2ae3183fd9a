"""Options of the tests."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--churn",
        type=int,
        default=30_000,
        metavar="N",
        help="how many functions and classes the test of flat memory makes and drops",
    )
