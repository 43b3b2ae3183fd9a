"""Balls bounce in a box. Late in the run, one turns out to be of another class."""


class Ball:
    def __init__(self, height, speed):
        self.height = height
        self.speed = speed

    def move(self, seconds):
        self.speed -= 9.81 * seconds
        self.height += self.speed * seconds
        if self.height < 0.0:
            self.height, self.speed = -self.height, -self.speed
            return 1
        return 0


class Balloon(Ball):
    def move(self, seconds):
        self.height += seconds
        return 0


def count_bounces(balls, steps):
    bounces = 0
    for _ in range(steps):
        for ball in balls:
            bounces += ball.move(0.001)
    return bounces


balls = [Ball(1.0 + number, 0.0) for number in range(100)]
print(count_bounces(balls, 50_000), "bounces")
balls[-1] = Balloon(0.0, 0.0)
print(count_bounces(balls, 1_000), "more, with a balloon")
