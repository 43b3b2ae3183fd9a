"""Parses a TOML document with tomllib."""

import tomllib

from libraries._catalogue import books

DOCUMENT = "".join(
    f"""
# Entry {book["number"]}
[[book]]
number = {book["number"]}
title = "{book["title"]}"
price = {book["price"]}
in_print = {str(book["in_print"]).lower()}
added = 2020-01-{book["number"] % 28 + 1:02}
tags = {book["tags"]}
size = {{ pages = {book["size"]["pages"]}, grams = {book["size"]["grams"]} }}

[book.text]
summary = "{book["summary"]}\\n"
"""
    for book in books(400)
)


def run() -> object:
    return tomllib.loads(DOCUMENT)
