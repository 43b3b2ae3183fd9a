"""Fits a linear model by least squares, and finds a principal component, on lists of lists."""

import math
import random


class Matrix:
    def __init__(self, rows: list[list[float]]) -> None:
        self.rows = rows
        self.height, self.width = len(rows), len(rows[0])

    def __getitem__(self, index: tuple[int, int]) -> float:
        row, column = index
        return self.rows[row][column]

    def transposed(self) -> "Matrix":
        return Matrix([[self[i, j] for i in range(self.height)] for j in range(self.width)])

    def __matmul__(self, other: "Matrix") -> "Matrix":
        product = [[0.0] * other.width for _ in range(self.height)]
        for i in range(self.height):
            for j in range(other.width):
                total = 0.0
                for k in range(self.width):
                    total += self.rows[i][k] * other.rows[k][j]
                product[i][j] = total
        return Matrix(product)

    def apply(self, vector: list[float]) -> list[float]:
        return [dot(row, vector) for row in self.rows]

    def solve(self, right: list[float]) -> list[float]:
        size = self.height
        rows = [[*row, value] for row, value in zip(self.rows, right, strict=True)]
        for column in range(size):
            _, pivot = max((abs(rows[row][column]), row) for row in range(column, size))
            rows[column], rows[pivot] = rows[pivot], rows[column]
            for row in range(column + 1, size):
                factor = rows[row][column] / rows[column][column]
                for k in range(column, size + 1):
                    rows[row][k] -= factor * rows[column][k]
        solution = [0.0] * size
        for row in reversed(range(size)):
            known = dot(rows[row][row + 1 : size], solution[row + 1 :])
            solution[row] = (rows[row][size] - known) / rows[row][row]
        return solution


def dot(one: list[float], other: list[float]) -> float:
    return sum(a * b for a, b in zip(one, other, strict=True))


def principal_component(matrix: Matrix, steps: int = 60) -> list[float]:
    vector = [1.0] * matrix.width
    for _ in range(steps):
        vector = matrix.apply(vector)
        norm = math.sqrt(dot(vector, vector))
        vector = [value / norm for value in vector]
    return vector


def run() -> object:
    chance = random.Random(13)
    samples = Matrix([[chance.uniform(-1, 1) for _ in range(36)] for _ in range(250)])
    weights = [math.sin(feature) for feature in range(samples.width)]
    observed = [value + chance.gauss(0, 0.1) for value in samples.apply(weights)]
    features = samples.transposed()
    covariance = features @ samples
    return covariance.solve(features.apply(observed)), principal_component(covariance)
