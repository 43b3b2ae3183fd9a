"""Makes sudoku puzzles and solves them by backtracking, with sets of candidates."""

import random

DIGITS = frozenset(range(1, 10))


def box_of(row: int, column: int) -> int:
    return row // 3 * 3 + column // 3


class Board:
    def __init__(self) -> None:
        self.grid = [[0] * 9 for _ in range(9)]
        self.rows: list[set[int]] = [set() for _ in range(9)]
        self.columns: list[set[int]] = [set() for _ in range(9)]
        self.boxes: list[set[int]] = [set() for _ in range(9)]
        self.guesses = 0

    def __str__(self) -> str:
        return "/".join("".join(map(str, row)) for row in self.grid)

    def place(self, row: int, column: int, digit: int) -> None:
        self.grid[row][column] = digit
        self.rows[row].add(digit)
        self.columns[column].add(digit)
        self.boxes[box_of(row, column)].add(digit)

    def erase(self, row: int, column: int) -> None:
        digit = self.grid[row][column]
        self.grid[row][column] = 0
        self.rows[row].remove(digit)
        self.columns[column].remove(digit)
        self.boxes[box_of(row, column)].remove(digit)

    def candidates(self, row: int, column: int) -> list[int]:
        in_row, in_column = self.rows[row], self.columns[column]
        in_box = self.boxes[box_of(row, column)]
        return [
            digit
            for digit in DIGITS
            if digit not in in_row and digit not in in_column and digit not in in_box
        ]

    def tightest_cell(self) -> tuple[int, int, list[int]] | None:
        best = None
        fewest = len(DIGITS) + 1
        for row in range(9):
            for column in range(9):
                if self.grid[row][column] == 0:
                    candidates = self.candidates(row, column)
                    if len(candidates) <= 1:
                        return row, column, candidates
                    if len(candidates) < fewest:
                        best, fewest = (row, column, candidates), len(candidates)
        return best

    def solve(self) -> bool:
        cell = self.tightest_cell()
        if cell is None:
            return True
        row, column, candidates = cell
        for digit in candidates:
            self.guesses += 1
            self.place(row, column, digit)
            if self.solve():
                return True
            self.erase(row, column)
        return False


def run() -> object:
    chance = random.Random(2)
    solutions = []
    for _ in range(10):
        board = Board()
        for column, digit in enumerate(chance.sample(sorted(DIGITS), 9)):
            board.place(0, column, digit)
        board.solve()
        for cell in chance.sample(range(81), 56):
            board.erase(*divmod(cell, 9))
        solutions.append((board.solve(), str(board), board.guesses))
    return solutions
