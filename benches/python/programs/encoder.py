"""Writes nested records as JSON, and reads them back, without the json module."""

import random

type Value = bool | int | float | str | list[Value] | dict[str, Value] | None

ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}
UNESCAPES = {escape[1]: character for character, escape in ESCAPES.items()}
WORDS: dict[str, Value] = {"null": None, "true": True, "false": False}


def quote(text: str) -> str:
    return '"' + "".join(ESCAPES.get(character, character) for character in text) + '"'


def encode(value: Value, pieces: list[str], depth: int = 0) -> None:
    if value is None:
        pieces.append("null")
    elif isinstance(value, bool):
        pieces.append("true" if value else "false")
    elif isinstance(value, (int, float)):
        pieces.append(repr(value))
    elif isinstance(value, str):
        pieces.append(quote(value))
    elif isinstance(value, list):
        pieces.append("[")
        for index, element in enumerate(value):
            if index:
                pieces.append(", ")
            encode(element, pieces, depth)
        pieces.append("]")
    else:
        pieces.append("{")
        for index, (key, element) in enumerate(value.items()):
            pieces.append(f"{',' if index else ''}\n{'  ' * depth}{quote(key)}: ")
            encode(element, pieces, depth=depth + 1)
        pieces.append("}")


class Decoder:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def skip_separators(self) -> str:
        while self.text[self.position] in " \n,:":
            self.position += 1
        return self.text[self.position]

    def value(self) -> Value:
        match self.skip_separators():
            case '"':
                return self.string()
            case "[":
                self.position += 1
                elements = []
                while self.skip_separators() != "]":
                    elements.append(self.value())
                self.position += 1
                return elements
            case "{":
                self.position += 1
                members = {}
                while self.skip_separators() != "}":
                    key = self.string()
                    members[key] = self.value()
                self.position += 1
                return members
            case _:
                return self.word()

    def string(self) -> str:
        result = ""
        self.position += 1
        while (character := self.text[self.position]) != '"':
            if character == "\\":
                self.position += 1
                character = UNESCAPES[self.text[self.position]]
            result += character
            self.position += 1
        self.position += 1
        return result

    def word(self) -> Value:
        start = self.position
        while self.text[self.position] not in ",]}":
            self.position += 1
        word = self.text[start : self.position]
        if word in WORDS:
            return WORDS[word]
        return float(word) if "." in word else int(word)


def make_order(chance: random.Random, number: int) -> Value:
    return {
        "number": number,
        "customer": {"name": f"Customer {chance.randrange(500)}", "member": chance.random() < 0.3},
        "note": chance.choice([None, 'Leave at the "back" door', "Ring twice\nthen wait"]),
        "lines": [
            {"item": f"A-{chance.randrange(9999)}", "price": chance.randrange(5000) / 100}
            for _ in range(chance.randint(1, 5))
        ],
    }


ORDERS: Value = [make_order(random.Random(number), number) for number in range(500)]


def run() -> object:
    pieces: list[str] = []
    encode(ORDERS, pieces)
    text = "".join(pieces)
    return text, Decoder(text).value() == ORDERS
