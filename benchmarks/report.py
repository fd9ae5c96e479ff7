"""The results as text."""

from benchmarks.targets import MB, TARGETS, Results


def amount(figure: str, value: float) -> str:
    if figure.endswith("_memory"):
        return f"{value / MB:.1f} MB"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.1f} ms"


def table(results: Results) -> str:
    lines = [" " * 18 + "".join(f"{queue:>15}" for queue in results)]
    for figure in results["deque"]:
        cells = [amount(figure, found[figure]) if figure in found else "-" for found in results.values()]
        lines.append(f"{figure:18}" + "".join(f"{cell:>15}" for cell in cells))
    return "\n".join(lines)


def verdicts(results: Results) -> str:
    lines = []
    for target in TARGETS:
        if values := target.values(results):
            value, limit = (amount(target.figure, number) for number in values)
            verdict = "MISSED" if target.missed(results) else "met"
            lines.append(f"{verdict:14}{target.text}: {value}, limit {limit}")
        else:
            lines.append(f"{'not measured':14}{target.text}")
    return "\n".join(lines)
