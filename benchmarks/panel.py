"""Time the panel in Chromium, with many jobs and a huge log, beside few and a small one. Exits with 1 on a miss."""

import argparse
import math
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Locator, Page, Request

from benchmarks.adapter import wait_for
from benchmarks.deque import installation
from benchmarks.mix import percentile
from jupyter_deque.client.connection import Connection
from jupyter_deque.transport.home import read_note
from tests.jupyter.browser import PATIENCE_MS, Window, chromium
from tests.jupyter.lab import Lab

FEW_JOBS, SMALL_LOG_MB = 10, 0.01
SMOOTH_MS = 34  # at 60 Hz, one dropped frame
LIMITS_MS = {
    "list: click to first rows": 1000,
    "list: frame, 95th percentile": SMOOTH_MS,
    "change of state, 95th percentile": 250,
    "log: click to last line": 1000,
    "log: frame, 95th percentile": SMOOTH_MS,
}
Figures = dict[str, float]

# Times are taken in the page, since Playwright looks too seldom. It can't use Playwright's roles, only their markup.
ROW = '[aria-label="Jobs"] [aria-label^="Job "]'
LOG = '[role="log"][aria-label="Log"]'
LAST_LINE = "That was all."
WATCH = """([selector, text, patience]) => {
  addEventListener('pointerdown', event => (window.clickedAt = event.timeStamp), { capture: true, once: true });
  window.shownAt = new Promise((resolve, reject) => {
    setTimeout(reject, patience, new Error(`${selector} never showed`));
    const look = () => {
      const node = document.querySelector(selector);
      if (node?.checkVisibility() && node.textContent.includes(text)) {
        setTimeout(() => resolve(performance.now()));  // runs once this frame is painted
      } else {
        requestAnimationFrame(look);
      }
    };
    requestAnimationFrame(look);
  });
}"""
SCROLL = """async (box, frames) => {
  const scrolls = node => node.scrollHeight > node.clientHeight && /auto|scroll/.test(getComputedStyle(node).overflowY);
  while (box && !scrolls(box)) box = box.parentElement;
  const times = [];
  for (let step = 60, last = await new Promise(requestAnimationFrame); box && times.length < frames; ) {
    const top = box.scrollTop;
    box.scrollTop += step;
    if (box.scrollTop === top) box.scrollTop += step = -step;
    const now = await new Promise(requestAnimationFrame);
    times.push(now - last);
    last = now;
  }
  return times;
}"""


def watch(page: Page, selector: str, text: str = "") -> None:
    page.evaluate(WATCH, [selector, text, PATIENCE_MS])


def time_click(target: Locator, selector: str, text: str = "") -> float:
    watch(target.page, selector, text)
    target.click()
    return target.page.evaluate("async () => await shownAt - clickedAt")


def time_scrolling(name: str, content: Locator, frames: int) -> Figures:
    """Nothing, where it all fits."""
    if not (times := content.evaluate(SCROLL, frames)):
        return {}
    return spread(f"{name}: frame", times)


def spread(name: str, times: list[float]) -> Figures:
    return {
        f"{name}, median": median(times),
        f"{name}, 95th percentile": percentile(times, 95),
        f"{name}, worst": max(times),
    }


class Scene:
    """A JupyterLab whose controller is asked directly, so that Jupyter serves only the browser."""

    def __init__(self, lab: Lab, browser: Browser, samples: int) -> None:
        self.lab, self.browser, self.samples = lab, browser, samples
        lab.api("GET", "status")
        self.request = Connection(f"unix://{read_note(str(lab.deque_home))['socket']}").request

    def submit(self, command: str = "true", **spec: object) -> int:
        answer = self.request("POST", "jobs", {"command": command, "work_dir": str(self.lab.root), **spec})
        return (answer[0] if isinstance(answer, list) else answer)["id"]

    def remove(self, job: int) -> None:
        self.request("POST", f"jobs/{job}/cancel")
        self.request("GET", f"jobs/{job}?wait=60s")
        self.request("DELETE", f"jobs/{job}")

    def fill(self, jobs: int) -> None:
        """Two fifths are in two held sweeps. Of the rest, a fifth have ended and the others wait for a GPU."""
        self.submit("sleep 3600", name="in the way", resources={"gpus": 2})
        swept = jobs // 5
        for name in ("rates", "depths"):
            self.submit("true {n}", name=name, hold=True, sweep={"n": list(range(swept))})
        for number in range(jobs - 2 * swept):
            job = self.submit(name=f"experiment-{number}", resources={"gpus": 1})
            if number % 5 == 0:
                self.request("POST", f"jobs/{job}/cancel")

    def open_window(self) -> Window:
        return Window(self.browser, self.lab, os.urandom(8).hex())

    def time_opening(self) -> Figures:
        """The panel starts to read while the page loads, so the click alone could hide a slow read."""
        clicks, loads = [], []
        for _ in range(math.ceil(self.samples / 8)):
            with self.open_window() as window:
                page = window.page
                with page.expect_response(lambda response: saves_open_panel(response.request)):
                    clicks.append(time_click(page.get_by_role("tab", name="Deque", exact=True), ROW))
                page.reload(wait_until="commit")
                watch(page, ROW)
                loads.append(page.evaluate("shownAt"))
        return {"list: click to first rows": median(clicks), "list: page reload to first rows": median(loads)}

    def time_changes(self, page: Page) -> Figures:
        """From asking to release a job until its row says that it has started."""
        chance, delays = random.Random(0), []
        for _ in range(self.samples):
            job = self.submit("sleep 600", hold=True)
            watch(
                page, ", ".join(f'[aria-label^="Job {job},"][aria-label$="{end}"]' for end in ("Starting", "Running"))
            )
            time.sleep(0.5 * chance.random())  # uneven, to land off any tick
            asked_at = time.time() * 1000
            self.request("POST", f"jobs/{job}/release")
            delays.append(page.evaluate("async () => performance.timeOrigin + await shownAt") - asked_at)
            self.remove(job)
        return spread("change of state", delays)

    def time_log(self, window: Window, megabytes: float) -> Figures:
        line = r"$(printf 'step 81920  \033[32mloss 0.3141\033[0m  accuracy 0.9265  412 samples/s')"
        written = f'yes "{line}" | head -c {int(megabytes * 10**6)}; echo; echo {LAST_LINE}'
        job = self.submit(f"{written}; touch written; sleep 3600", name="talkative")
        wait_for((self.lab.root / "written").exists, "the log to be written", 600)
        figures = {"log: click to last line": time_click(window.row(job), LOG, LAST_LINE)}
        return figures | time_scrolling("log", window.page.locator(LOG), self.samples * 15)


def saves_open_panel(request: Request) -> bool:
    if request.method != "PUT" or "/api/workspaces/" not in request.url:
        return False
    layout = request.post_data_json["data"].get("layout-restorer:data", {})
    return layout.get("left", {}).get("current") == "jp-deque-sidebar"


def measure(browser: Browser, jobs: int, log_megabytes: float, samples: int) -> Figures:
    print(f"{time.strftime('%X')} {jobs:,} jobs, load {os.getloadavg()[0]:.1f}", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="deque-") as folder, Lab(Path(folder)) as lab:
        scene = Scene(lab, browser, samples)
        scene.fill(jobs)
        figures = scene.time_opening()
        with scene.open_window() as window:
            time_click(window.page.get_by_role("tab", name="Deque", exact=True), ROW)
            figures |= time_scrolling("list", window.panel.get_by_role("list", name="Jobs", exact=True), samples * 15)
            return figures | scene.time_changes(window.page) | scene.time_log(window, log_megabytes)


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.panel", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes and few samples, to see that it works")
    jobs, log_megabytes, samples = (300, 10, 4) if parser.parse_args(words).quick else (10_000, 1000, 40)
    with chromium() as browser:
        print(f"{installation()}, Chromium {browser.version}, {os.cpu_count()} cores")
        few = measure(browser, FEW_JOBS, SMALL_LOG_MB, samples)
        many = measure(browser, jobs, log_megabytes, samples)

    print(f"{'':34}{f'{FEW_JOBS} jobs, {SMALL_LOG_MB} MB':>22}{f'{jobs:,} jobs, {log_megabytes} MB':>22}")
    for name in many:
        print(f"{name:34}" + "".join(f"{f'{one[name]:.0f} ms' if name in one else '-':>22}" for one in (few, many)))
    missed = [name for name, limit in LIMITS_MS.items() if many.get(name, math.inf) > limit]
    for name, limit in LIMITS_MS.items():
        print(f"{'MISSED' if name in missed else 'met':8}{name}, limit {limit} ms")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
