"""Summarizes a web server's log through a pipeline of generators."""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple


class Request(NamedTuple):
    second: int
    method: str
    path: str
    status: int
    milliseconds: float


def make_file(hour: int) -> list[str]:
    chance = random.Random(hour)
    lines = ["# time method path status duration\n", "\n"]
    for second in range(0, 3600, 2):
        method = chance.choice(["GET", "GET", "GET", "POST"])
        path = f"/{chance.choice(['api', 'api', 'static', 'health'])}/{chance.randrange(50)}"
        status = chance.choices([200, 304, 404, 500], [80, 10, 7, 3])[0]
        time = f"{hour:02}:{second // 60:02}:{second % 60:02}"
        lines.append(f"{time} {method} {path} {status} {chance.expovariate(0.02):.1f}\n")
    return lines


FILES = [make_file(hour) for hour in range(6)]


def concatenate(files: Iterable[list[str]]) -> Iterator[str]:
    for file in files:
        yield from file


def without_comments(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if (text := line.strip()) and not text.startswith("#"):
            yield text


def parse(lines: Iterable[str]) -> Iterator[Request]:
    for line in lines:
        time, method, path, status, duration = line.split()
        hours, minutes, seconds = (int(part) for part in time.split(":"))
        second = (hours * 60 + minutes) * 60 + seconds
        yield Request(second, method, path, int(status), float(duration))


def moving_average(values: Iterable[float], width: int) -> Iterator[float]:
    window: deque[float] = deque()
    total = 0.0
    for value in values:
        window.append(value)
        total += value
        if len(window) > width:
            total -= window.popleft()
        yield total / len(window)


def summarize(requests: Iterable[Request]) -> Iterator[tuple[int, int, float]]:
    for minute, group in groupby(requests, key=lambda request: request.second // 60):
        batch = list(group)
        errors = sum(1 for request in batch if request.status >= 500)
        averages = moving_average((request.milliseconds for request in batch), width=5)
        if any(request.method == "POST" for request in batch):
            yield minute, errors, max(averages)


def run() -> object:
    requests = parse(without_comments(concatenate(FILES)))
    wanted = (request for request in requests if not request.path.startswith("/health"))
    return list(summarize(wanted))
