"""A two-layer perceptron that learns scikit-learn's handwritten digits. As a script, it is one trial."""

import sys
from collections.abc import Iterator
from functools import cache

import numpy as np
from sklearn.datasets import load_digits

EPOCHS = 64
BATCH = 64
TRAINING_IMAGES = 1200
AXES = {
    "lr": "loguniform(1e-4,1)",
    "momentum": "uniform(0,0.99)",
    "decay": "loguniform(1e-6,1e-1)",
    "dropout": "uniform(0,0.8)",
    "width": "randint(4,128)",
}


@cache
def _digits() -> list[np.ndarray]:
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    images = (images[order] / 16).astype(np.float32)
    return [*np.split(images, [TRAINING_IMAGES]), *np.split(labels[order], [TRAINING_IMAGES])]


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def train(lr: float, momentum: float, decay: float, dropout: float, width: int) -> Iterator[float]:
    """The cross-entropy on the held-out images, after each epoch of SGD. The same settings give the same curve."""
    images, held_images, labels, held_labels = _digits()
    rng = np.random.default_rng(1)
    first, second = (rng.normal(0, (2 / n) ** 0.5, (n, m)).astype(np.float32) for n, m in ((64, width), (width, 10)))
    weights = [first, np.zeros(width, np.float32), second, np.zeros(10, np.float32)]
    speeds = [np.zeros_like(weight) for weight in weights]
    for _ in range(EPOCHS):
        with np.errstate(all="ignore"):  # some settings diverge
            for batch in np.array_split(rng.permutation(TRAINING_IMAGES), TRAINING_IMAGES // BATCH):
                inputs = images[batch]
                kept = (rng.random((len(batch), width), np.float32) >= dropout) / np.float32(1 - dropout)
                hidden = np.maximum(inputs @ first + weights[1], 0) * kept
                error = np.exp(_log_softmax(hidden @ second + weights[3]))
                error[np.arange(len(batch)), labels[batch]] -= 1
                error /= len(batch)
                inner = (error @ second.T) * kept * (hidden > 0)
                slopes = inputs.T @ inner + decay * first, inner.sum(0), hidden.T @ error + decay * second, error.sum(0)
                for weight, speed, slope in zip(weights, speeds, slopes, strict=True):
                    speed *= momentum
                    speed += slope
                    weight -= lr * speed
            scores = np.maximum(held_images @ first + weights[1], 0) @ second + weights[3]
            loss = -_log_softmax(scores)[np.arange(len(held_labels)), held_labels].mean()
        yield float(loss)


if __name__ == "__main__":
    from jupyter_deque import report

    *rates, width = sys.argv[1:]
    for epoch, loss in enumerate(train(*map(float, rates), int(width)), 1):
        report(step=epoch, loss=loss)
