"""Kubernetes' quantities. Case matters, and the server rewrites them, so they are compared as exact numbers."""

import re
from fractions import Fraction

_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def parse_quantity(text: object) -> Fraction:
    match = re.fullmatch(
        r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:([KMGTPE])i|[eE]([+-]?\d{1,2})|([numkMGTPE]?))", str(text)
    )
    if not match:
        raise ValueError(f'"{str(text)[:40]}" is not a quantity')
    if match[2]:
        return Fraction(match[1]) * (1 << 10 * (1 + "KMGTPE".index(match[2])))
    return Fraction(match[1]) * Fraction(10) ** (int(match[3]) if match[3] else _POWERS_OF_TEN[match[4]])
