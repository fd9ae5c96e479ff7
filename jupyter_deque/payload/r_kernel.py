"""What differs for an R kernel, which is IRkernel as it comes."""

from __future__ import annotations

import json

R_KERNEL = ["R", "--slave", "-e", "IRkernel::main()", "--args"]
"""And then its connection file."""
NO_R = "An R kernel needs R on the job's PATH, with the package IRkernel. Install them on the node, or in the image."
CANNOT_PARK = "An R kernel's variables can't be parked. Keep them with save.image(), or use: %deque suspend"
NOT_RESTORED = "Not restored: anything. An R kernel's variables can't be parked, so this one starts empty."


def asking_to_suspend(folder: str) -> str:
    """R has no magics, so this runs in place of `%deque suspend`."""
    return f"invisible(file.create({json.dumps(f'{folder}/suspend', ensure_ascii=False)}))"
