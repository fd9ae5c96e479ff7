"""Figures that were loaded, not made."""

from __future__ import annotations

import importlib
import sys


def let_figures_draw() -> None:
    """IPython learns to draw figures when the inline backend is imported, which only making one does."""
    if "matplotlib.figure" in sys.modules and "IPython" in sys.modules:
        backend = dict.get(sys.modules["matplotlib"].rcParams, "backend")  # asking plainly would choose one
        if backend in ("inline", "module://matplotlib_inline.backend_inline"):
            importlib.import_module("matplotlib_inline.backend_inline")
