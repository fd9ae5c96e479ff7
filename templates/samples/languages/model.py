"""A sample service: it tells which language a text is in. It needs only Python.

deque service up languages languages/model.py:predict
"""

import math
import re
from collections import Counter

from texts import TEXTS

SMOOTHING = 0.1


def pieces(text: str) -> list[str]:
    """Each run of one to three letters in each word."""
    words = [f" {word} " for word in re.findall(r"[^\W\d_]+", text.lower())]
    runs = (word[at : at + size] for word in words for size in (1, 2, 3) for at in range(len(word) - size + 1))
    return [run for run in runs if run != " "]


# What is at the top of the file runs once for each replica. This is where to load a model.
COUNTS = {language: Counter(pieces(text)) for language, text in TEXTS.items()}
KNOWN = set().union(*COUNTS.values())
TOTALS = {language: sum(counts.values()) + SMOOTHING * len(KNOWN) for language, counts in COUNTS.items()}


def predict(text: str, top: int = 3) -> dict:
    """The likeliest of six languages, by naive Bayes. It is null for a text that has none of their letters."""
    if not (seen := [piece for piece in pieces(text) if piece in KNOWN]):
        return {"language": None, "shares": {}}
    scores = {
        language: sum(math.log((counts[piece] + SMOOTHING) / TOTALS[language]) for piece in seen)
        for language, counts in COUNTS.items()
    }
    ranked = sorted(scores, key=scores.get, reverse=True)
    weights = {language: math.exp(scores[language] - scores[ranked[0]]) for language in ranked}
    shares = {language: round(weights[language] / sum(weights.values()), 4) for language in ranked[:top]}
    return {"language": ranked[0], "shares": shares}
