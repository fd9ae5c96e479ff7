"""The results as Markdown tables."""

from benchmarks.figures import Figure, Results
from benchmarks.targets import MB, TARGETS

LABELS = {
    "handover_gap": "One job's end to the next one's start",
    "drain": "Queued empty jobs, on 2 slots",
    "start_latency": "Calling the CLI to the job's first instruction",
    "submit_latency": "One submission by the CLI",
    "bare_python": "`python -c pass`",
    "client_submit": "One `Client.submit`",
    "keeper_memory": "A keeper's memory",
    "forker_memory": "The memory of the process that forks keepers",
    "controller_memory": "An idle controller's memory",
    "controller_cpu": "An idle controller's CPU",
    "extension_load": "The extension's share of Jupyter's start",
    "plain_start": "Starting a plain kernel, to its first cell's reply",
    "kernel_start": "Starting a template's kernel, to its first cell's reply",
    "plain_cell": "A trivial cell in a plain kernel",
    "kernel_cell": "A trivial cell in a template's kernel",
    "magic_cell": "A trivial `%%deque` cell",
    "model_hash": "One SHA-256 of a 330 MB model",
    "model_first_cell": "The first `%%deque` cell on that model",
    "model_cell": "A repeated `%%deque` cell on that model, unchanged",
}
COMPARED = ("handover_gap", "drain", "start_latency", "submit_latency")


def amount(name: str, value: float) -> str:
    if name.endswith("_memory"):
        return f"{value / MB:.1f} MB"
    if name.endswith("_cpu"):
        return f"{value * 100:.2f} %"
    number, unit = (value, "s") if value >= 1 else (value * 1000, "ms")
    return f"{number:,.{0 if number >= 100 else 1}f} {unit}"


def _cell(name: str, figure: Figure | None) -> str:
    return f"{'~' * figure.is_projected}{amount(name, figure.value)} ({figure.samples})" if figure else ""


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) if rows else ""


def tables(results: Results, versions: dict[str, str]) -> str:
    own = results["deque"]
    compared = [
        [LABELS[name], *(_cell(name, figures.get(name)) for figures in results.values())]
        for name in COMPARED
        if name in own
    ]
    alone = [[label, _cell(name, own[name])] for name, label in LABELS.items() if name in own and name not in COMPARED]
    parts = [
        "In brackets are the samples. A figure with ~ is projected from the jobs that ended before the cut-off.",
        _table(["Measure", "Deque", *(f"{name} {version}" for name, version in versions.items())], compared),
        _table(["Measure", "Deque"], alone),
        _table(["Measure", "Target", "Deque", "Limit", "Verdict"], _verdicts(results)),
    ]
    return "\n\n".join(filter(None, parts))


def _verdicts(results: Results) -> list[list[str]]:
    rows = []
    for target in TARGETS:
        outcome = ["", "", "not measured"]
        if values := target.values(results):
            outcome = [*(amount(target.figure, v) for v in values), "MISSED" if target.missed(results) else "met"]
        rows.append([LABELS[target.figure], target.text, *outcome])
    return rows
