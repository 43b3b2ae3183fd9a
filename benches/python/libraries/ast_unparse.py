"""Turns the syntax trees of two modules of the standard library back into source."""

import argparse
import ast
import dataclasses
from pathlib import Path

TREES = [ast.parse(Path(str(module.__file__)).read_bytes()) for module in (argparse, dataclasses)]


def run() -> object:
    return [ast.unparse(tree) for tree in TREES]
