"""Compares two versions of a text with difflib, by lines and within lines."""

import difflib

from libraries._catalogue import books

OLD = [f"{book['title']}: {book['summary']}\n" for book in books(500)]
NEW = [
    line.replace("river", "rivers", 1) if number % 5 == 0 else line
    for number, line in enumerate(OLD)
    if number % 23 != 0
]


def run() -> object:
    return list(difflib.unified_diff(OLD, NEW)), list(difflib.ndiff(OLD, NEW))
