"""A sample job: a small neural network learns to tell two spirals apart. It needs only Python."""

import argparse
import json
import math
import os
import random
import time
from pathlib import Path

HIDDEN = 32
RATE = 0.02

Point = tuple[float, float, int]


def spirals(count: int) -> list[Point]:
    points = []
    for index in range(count):
        label, radius = index % 2, random.uniform(0.3, 3)
        angle = radius * 3 + label * math.pi + random.gauss(0, 0.35)
        points.append((radius * math.cos(angle), radius * math.sin(angle), label))
    return points


class Network:
    """One layer of tanh units, trained by stochastic gradient descent."""

    def __init__(self) -> None:
        self.units = [[random.gauss(0, 1) for _ in range(3)] for _ in range(HIDDEN)]
        self.weights = [0.0] * HIDDEN

    def forward(self, x: float, y: float) -> tuple[list[float], float]:
        hidden = [math.tanh(a * x + b * y + c) for a, b, c in self.units]
        score = sum(weight * value for weight, value in zip(self.weights, hidden, strict=True))
        return hidden, (1 + math.tanh(score / 2)) / 2

    def learn(self, x: float, y: float, label: int, rate: float) -> float:
        hidden, chance = self.forward(x, y)
        step = rate * (chance - label)
        for index, (unit, value) in enumerate(zip(self.units, hidden, strict=True)):
            back = step * self.weights[index] * (1 - value * value)
            unit[:] = unit[0] - back * x, unit[1] - back * y, unit[2] - back
            self.weights[index] -= step * value
        return -math.log(max(chance if label else 1 - chance, 1e-12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=15, help="how long to train")
    seconds = parser.parse_args().seconds

    random.seed(0)
    network, held_out, seen = Network(), spirals(500), 0
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES") or "none"
    print(f"This job's GPUs: {gpus}. The sample itself computes on the CPU.")
    for second in range(1, seconds + 1):
        losses: list[float] = []
        until = time.monotonic() + 1
        while time.monotonic() < until:
            losses += [network.learn(*point, RATE / math.sqrt(second)) for point in spirals(100)]
        seen += len(losses)
        right = sum(round(network.forward(x, y)[1]) == label for x, y, label in held_out)
        loss, accuracy = sum(losses) / len(losses), right / len(held_out)
        print(f"{second:3}/{seconds}  {seen:7} points  loss {loss:.4f}  accuracy \x1b[32m{accuracy:.1%}\x1b[0m")

    # What a job writes in $DEQUE_OUTPUT is kept, and listed in its tab.
    model = Path(os.environ.get("DEQUE_OUTPUT", "."), "model.json")
    model.write_text(json.dumps({"units": network.units, "weights": network.weights}))
    print(f"Saved {model.name}")


if __name__ == "__main__":
    main()
