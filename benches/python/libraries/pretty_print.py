"""Formats nested data with pprint."""

import pprint

from libraries._catalogue import books

BOOKS = books(300)


def run() -> object:
    return pprint.pformat(BOOKS, width=72)
