"""Serves skewed requests from a least-recently-used cache with expiry, on a linked list."""

import random
from collections import Counter

LIFETIME = 5000


class Entry:
    __slots__ = ("expires", "key", "newer", "older", "page")

    def __init__(self, key: str, page: str, expires: int) -> None:
        self.key = key
        self.page = page
        self.expires = expires
        self.older = self.newer = self

    def unlink(self) -> None:
        self.older.newer = self.newer
        self.newer.older = self.older

    def link_before(self, other: "Entry") -> None:
        self.older, self.newer = other.older, other
        other.older.newer = self
        other.older = self


class Cache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.now = 0
        self.events: Counter[str] = Counter()
        self._entries: dict[str, Entry] = {}
        self._ring = Entry("", "", 0)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_full(self) -> bool:
        return len(self) >= self.capacity

    def get(self, key: str, default: str | None = None) -> str | None:
        entry = self._entries.get(key)
        if entry is None:
            return default
        if entry.expires <= self.now:
            self.events["expired"] += 1
            del self[key]
            return default
        entry.unlink()
        entry.link_before(self._ring)
        return entry.page

    def __setitem__(self, key: str, page: str) -> None:
        if key in self._entries:
            del self[key]
        elif self.is_full:
            self.events["evicted"] += 1
            del self[self._ring.newer.key]
        entry = self._entries[key] = Entry(key, page, expires=self.now + LIFETIME)
        entry.link_before(self._ring)

    def __delitem__(self, key: str) -> None:
        self._entries.pop(key).unlink()


def make_requests() -> list[str]:
    chance = random.Random(11)
    return [f"/articles/{int(chance.paretovariate(0.3)) % 20_000}" for _ in range(30_000)]


REQUESTS = make_requests()


def run() -> object:
    results = []
    for capacity in 50, 1000:
        cache = Cache(capacity)
        served = 0
        for path in REQUESTS:
            cache.now += 1
            page = cache.get(path)
            if page is None:
                page = cache[path] = f"<h1>{path}</h1>"
            served += len(page)
        results.append((served, len(cache), cache.events))
    return results
