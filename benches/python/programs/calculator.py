"""Tokenizes, parses and evaluates spreadsheet formulas."""

import math
import operator
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, Protocol

FORMULAS = [
    "price * quantity * (1 - discount / 100)",
    "max(0, income - 12570) * 0.2 + max(0, income - 50270) * 0.2",
    "sqrt((x - 3.5) ^ 2 + (y + 1.25) ^ 2)",
    "-income * rate / 12 / (1 - (1 + rate / 12) ^ -(quantity * 12))",
    "min(price, 40) + abs(x - y) * (quantity % 7) / 3",
    "((x * 3 - 2) * x + 7) * x - 11",
]
OPERATORS: dict[str, tuple[int, Callable[[float, float], float]]] = {
    "+": (1, operator.add),
    "-": (1, operator.sub),
    "*": (2, operator.mul),
    "/": (2, operator.truediv),
    "%": (2, operator.mod),
    "^": (3, operator.pow),
}
FUNCTIONS: dict[str, Callable[..., float]] = {"sqrt": math.sqrt, "min": min, "max": max, "abs": abs}


class Kind(Enum):
    NUMBER = auto()
    NAME = auto()
    SYMBOL = auto()
    END = auto()


class Token(NamedTuple):
    kind: Kind
    text: str


def tokenize(source: str) -> list[Token]:
    tokens = []
    position = 0
    while position < len(source):
        start, character = position, source[position]
        position += 1
        if character.isspace():
            continue
        if character.isdigit():
            while position < len(source) and source[position] in "0123456789.":
                position += 1
            kind = Kind.NUMBER
        elif character.isalpha():
            while position < len(source) and source[position].isalnum():
                position += 1
            kind = Kind.NAME
        else:
            kind = Kind.SYMBOL
        tokens.append(Token(kind, source[start:position]))
    tokens.append(Token(Kind.END, ""))
    return tokens


class Expression(Protocol):
    def evaluate(self, cells: dict[str, float]) -> float: ...


class Number:
    def __init__(self, value: float) -> None:
        self.value = value

    def evaluate(self, cells: dict[str, float]) -> float:
        return self.value


class Cell:
    def __init__(self, name: str) -> None:
        self.name = name

    def evaluate(self, cells: dict[str, float]) -> float:
        return cells[self.name]


class Binary:
    def __init__(self, symbol: str, left: Expression, right: Expression) -> None:
        self.apply = OPERATORS[symbol][1]
        self.left = left
        self.right = right

    def evaluate(self, cells: dict[str, float]) -> float:
        return self.apply(self.left.evaluate(cells), self.right.evaluate(cells))


class Call:
    def __init__(self, name: str, arguments: list[Expression]) -> None:
        self.function = FUNCTIONS[name]
        self.arguments = arguments

    def evaluate(self, cells: dict[str, float]) -> float:
        return self.function(*[argument.evaluate(cells) for argument in self.arguments])


class Parser:
    def __init__(self, source: str) -> None:
        self.tokens = tokenize(source)
        self.position = 0

    def peek(self) -> Token:
        return self.tokens[self.position]

    def advance(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, text: str) -> bool:
        if self.peek().text != text:
            return False
        self.advance()
        return True

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise SyntaxError(f"expected {text}, found {self.peek().text}")

    def expression(self, above: int = 0) -> Expression:
        left = self.operand()
        while (symbol := self.peek().text) in OPERATORS and OPERATORS[symbol][0] > above:
            self.advance()
            left = Binary(symbol, left, self.expression(OPERATORS[symbol][0]))
        return left

    def operand(self) -> Expression:
        if self.accept("-"):
            return Binary("-", Number(0), self.operand())
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        token = self.advance()
        if token.kind is Kind.NUMBER:
            return Number(float(token.text))
        if not self.accept("("):
            return Cell(token.text)
        arguments = [self.expression()]
        while self.accept(","):
            arguments.append(self.expression())
        self.expect(")")
        return Call(token.text, arguments)


def run() -> object:
    totals = [0.0] * len(FORMULAS)
    for sheet in range(60):
        formulas = [Parser(source).expression() for source in FORMULAS]
        for row in range(1, 25):
            cells = {
                "price": 9.99 + row,
                "quantity": row,
                "discount": sheet % 30,
                "income": 3000 * row + sheet,
                "rate": 0.01 + row / 500,
                "x": row / 3,
                "y": sheet / 7,
            }
            for column, formula in enumerate(formulas):
                totals[column] += formula.evaluate(cells)
    return totals
