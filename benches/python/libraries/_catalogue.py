"""The data that several workloads share: a catalogue of books, the same on every run."""

import random
from typing import TypedDict

WORDS = [
    "night",
    "river",
    "glass",
    "winter",
    "garden",
    "of",
    "the",
    "last",
    "house",
    "small",
    "iron",
]


class Book(TypedDict):
    number: int
    title: str
    price: float
    in_print: bool
    tags: list[str]
    size: dict[str, int]
    summary: str


def books(count: int) -> list[Book]:
    chance = random.Random(1)
    return [
        {
            "number": number,
            "title": " ".join(chance.choices(WORDS, k=3)).title(),
            "price": chance.randrange(300, 6000) / 100,
            "in_print": chance.random() < 0.7,
            "tags": chance.sample(WORDS, chance.randint(1, 4)),
            "size": {"pages": chance.randrange(80, 900), "grams": chance.randrange(100, 1500)},
            "summary": " ".join(chance.choices(WORDS, k=chance.randint(5, 25))),
        }
        for number in range(count)
    ]
