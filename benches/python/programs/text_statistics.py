"""Counts a text's words, pairs and syllables, wraps it, and suggests spellings."""

import random
import string
from collections import Counter, defaultdict
from itertools import pairwise

VOWELS = frozenset("aeiouy")


def make_text() -> str:
    chance = random.Random(5)
    syllables = [first + rest for first in "bcdhlmnprst" for rest in ("a", "er", "ing", "o", "ou")]
    words = ["".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(1500)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    sentences = (chance.choices(words, weights, k=chance.randint(4, 18)) for _ in range(1000))
    return " ".join(" ".join(words).capitalize() + chance.choice("..!?") for words in sentences)


TEXT = make_text()


def count_syllables(word: str) -> int:
    count = 0
    after_vowel = False
    for letter in word:
        is_vowel = letter in VOWELS
        if is_vowel and not after_vowel:
            count += 1
        after_vowel = is_vowel
    return max(count, 1)


def edit_distance(one: str, other: str) -> int:
    previous = list(range(len(other) + 1))
    for row, letter in enumerate(one, 1):
        current = [row]
        for column, other_letter in enumerate(other, 1):
            replace = previous[column - 1] + (letter != other_letter)
            current.append(min(previous[column] + 1, current[-1] + 1, replace))
        previous = current
    return previous[-1]


def suggest(typo: str, vocabulary: list[str]) -> str:
    return min(vocabulary, key=lambda word: edit_distance(typo, word))


def wrap(text: str, width: int = 72) -> list[str]:
    lines, line = [], ""
    for word in text.split():
        if len(line) + len(word) >= width:
            lines.append(line)
            line = word
        else:
            line = f"{line} {word}" if line else word
    return [*lines, line]


def run() -> object:
    words = [word.strip(string.punctuation).lower() for word in TEXT.split()]
    frequencies = Counter(words)
    followers: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for word, following in pairwise(words):
        counts = followers[word]
        counts[following] = counts.get(following, 0) + 1
    sentences = sum(1 for word in TEXT.split() if word.endswith((".", "!", "?")))
    syllables = sum(count_syllables(word) for word in words)
    reading_ease = 206.835 - 1.015 * len(words) / sentences - 84.6 * syllables / len(words)
    vocabulary = sorted(frequencies, key=lambda word: (-frequencies[word], word))[:300]
    suggestions = [suggest(typo, vocabulary) for typo in ("singer", "harbour", "mascot", "tango")]
    return reading_ease, suggestions, len(followers[vocabulary[0]]), len(wrap(TEXT))
