"""Compiles regular expressions, past the cache of the re module."""

import re

PATTERNS = [
    r"(?P<year>\d{4})-(?P<month>0[1-9]|1[0-2])-(?P<day>[0-2]\d|3[01])(?:T\d\d:\d\d(?::\d\d)?)?",
    r"[\w.+-]+@(?:[a-z0-9](?:[a-z0-9-]*[a-z0-9])?\.)+[a-z]{2,}",
    r"^(https?|ftp)://([^/:\s]+)(?::(\d+))?(/[^?#\s]*)?(?:\?([^#\s]*))?(?:#(\S*))?$",
    r"[-+]?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d+)?|0[xX][0-9a-fA-F]+",
    r"\"(?:[^\"\\\n]|\\.)*\"|'(?:[^'\\\n]|\\.)*'",
    r"<(\w+)((?:\s+\w+=\"[^\"]*\")*)\s*>(.*?)</\1>",
    r"\b(?:select|insert|update|delete|from|where|group\s+by|order\s+by|having|limit)\b",
    r"(?<![\d.])(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)(?![\d.])",
    r"(?x) ^ \s* (?P<key> [^=\#\s]+ ) \s* = \s* (?P<value> .*? ) \s* (?: \# .* )? $",
    r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?!.*(.)\1\1).{8,64}$",
]
SAMPLE = 'SELECT 1.5e3 FROM <a b="c">2024-02-29</a> WHERE to = ada@example.org # note'


def run() -> object:
    compiled = []
    for _ in range(6):
        re.purge()
        compiled = [
            re.compile(pattern, flags)
            for pattern in PATTERNS
            for flags in (re.NOFLAG, re.IGNORECASE, re.ASCII | re.MULTILINE)
        ]
    return [pattern.findall(SAMPLE) for pattern in compiled]
