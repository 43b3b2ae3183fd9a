"""Simulates a flock of birds, with dataclasses and overloaded operators."""

import math
import random
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True, slots=True)
class Vector:
    x: float = 0.0
    y: float = 0.0

    @classmethod
    def polar(cls, angle: float, length: float) -> Self:
        return cls(length * math.cos(angle), length * math.sin(angle))

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y)

    def __mul__(self, factor: float) -> "Vector":
        return Vector(self.x * factor, self.y * factor)

    @property
    def length(self) -> float:
        return math.sqrt(self.x * self.x + self.y * self.y)

    def limited(self, most: float) -> "Vector":
        length = self.length
        return self * (most / length) if length > most else self


@dataclass(eq=False)
class Bird:
    position: Vector
    velocity: Vector
    sight: float = 25.0
    top_speed: float = 3.0

    def steer(self, neighbours: list["Bird"]) -> Vector:
        if not neighbours:
            return self.position * -0.01
        centre = heading = avoidance = Vector()
        for other in neighbours:
            centre += other.position
            heading += other.velocity
            offset = self.position - other.position
            if offset.length < self.sight / 4:
                avoidance += offset
        share = 1 / len(neighbours)
        cohesion = centre * share - self.position
        return cohesion * 0.01 + (heading * share - self.velocity) * 0.1 + avoidance * 0.05


@dataclass(eq=False)
class Leader(Bird):
    goal: Vector = Vector(200.0, 50.0)

    def steer(self, neighbours: list[Bird]) -> Vector:
        return super().steer(neighbours) * 0.5 + (self.goal - self.position).limited(0.3)


@dataclass
class Flock:
    birds: list[Bird] = field(default_factory=list)

    def neighbours_of(self, bird: Bird) -> list[Bird]:
        return [
            other
            for other in self.birds
            if other is not bird and (other.position - bird.position).length < bird.sight
        ]

    def step(self) -> None:
        forces = [bird.steer(self.neighbours_of(bird)) for bird in self.birds]
        for bird, force in zip(self.birds, forces, strict=True):
            bird.velocity = (bird.velocity + force).limited(bird.top_speed)
            bird.position += bird.velocity


def run() -> object:
    chance = random.Random(8)
    flock = Flock()
    for number in range(40):
        kind = Leader if number % 10 == 0 else Bird
        position = Vector.polar(chance.uniform(0, math.tau), chance.uniform(0, 60))
        flock.birds.append(kind(position, velocity=Vector.polar(chance.uniform(0, math.tau), 1.0)))
    for _ in range(20):
        flock.step()
    return flock
