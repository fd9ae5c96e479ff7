"""Why a job was killed for memory. A container's runner says it too, so this needs the standard library only."""

from jupyter_deque.model.units import rough_size


def out_of_memory(limit_bytes: int | None, peak_bytes: int | None) -> str:
    if limit_bytes is None:
        peak = f" It used {rough_size(peak_bytes)} at its peak." if peak_bytes else ""
        return f"Its node ran out of memory, and this job had reserved none.{peak} Reserve what it needs with --memory."
    if peak_bytes and peak_bytes < 0.9 * limit_bytes:
        used = f"{rough_size(peak_bytes)} of its {rough_size(limit_bytes)}"
        return f"Its node ran out of memory, though this job used only {used}. Tell an admin: the node offers too much."
    return f"Ran out of memory: it used more than its {rough_size(limit_bytes)}. Give it more with --memory."
