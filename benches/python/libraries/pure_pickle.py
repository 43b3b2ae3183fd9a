"""Pickles and unpickles nested data with pickle's Python classes, not those of its C module."""

import io
import pickle

from libraries._catalogue import books

BOOKS = books(600)


def run() -> object:
    file = io.BytesIO()
    pickle._Pickler(file).dump(BOOKS)
    file.seek(0)
    return pickle._Unpickler(file).load()
