"""JupyterLab in a real Chromium, found by role and name as a user would."""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Locator, Route, expect, sync_playwright

from tests.jupyter.lab import Lab
from tests.support import wait_for

PATIENCE_MS = 90_000  # CI runs several of these at once on two cores
CHROMIUM = Path(__file__).with_name("steady_chromium.py")
AXE = Path(__file__).parents[2] / "labextension/node_modules/axe-core/axe.min.js"
# A theme is one style sheet. Laying it over the page takes a moment, and JupyterLab's own change takes seconds.
AUDIT = """async (node, href) => {
  const options = { iframes: false, resultTypes: ['violations'] };
  const check = async rules => (await axe.run(node, { ...options, ...rules })).violations;
  const light = await check({});
  const sheet = Object.assign(document.createElement('link'), { rel: 'stylesheet', href });
  await new Promise((onload, onerror) => document.body.append(Object.assign(sheet, { onload, onerror })));
  document.getAnimations().filter(one => one instanceof CSSTransition).forEach(one => one.finish());
  const dark = await check({ runOnly: ['color-contrast', 'link-in-text-block'] });
  sheet.remove();
  return [...light, ...dark];
}"""
TIDY = """async () => {
  const { commands, serviceManager, shell } = jupyterapp;
  [...shell.widgets('main')].forEach(widget => widget.dispose());
  await Promise.all([serviceManager.sessions.shutdownAll(), serviceManager.terminals.shutdownAll()]);
  await commands.execute('filebrowser:go-to-path', { path: '/' });
  localStorage.clear();
}"""
HOLD_IDLE_WORK = """() => {
  const [original, held] = [requestIdleCallback, []];
  window.requestIdleCallback = work => held.push(work);
  return () => {
    window.requestIdleCallback = original;
    return Promise.all(held.map(work => new Promise(done => original(time => done(work(time))))));
  };
}"""
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser,
    ):
        yield browser


class Window:
    """JupyterLab in a browser profile of its own. Windows on the same `workspace` share their layout."""

    def __init__(self, browser: Browser, lab: Lab, workspace: str, scale: float = 1) -> None:
        self._context = browser.new_context(viewport={"width": 1280, "height": 720}, device_scale_factor=scale)
        self._context.set_default_timeout(PATIENCE_MS)
        self._lab = lab
        self._open(workspace)

    def __enter__(self) -> Window:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.close()

    def _open(self, workspace: str = "") -> None:
        self.page = page = self._context.new_page()
        self.panel = page.get_by_role("region", name="Deque", exact=True)
        self.dialog = page.get_by_role("dialog")
        self.load(workspace)

    def load(self, workspace: str = "") -> None:
        """By default a new one, with nothing of an earlier test's in it."""
        self._workspace = workspace or uuid.uuid4().hex
        self.page.goto(f"{self._lab.url}lab/workspaces/{self._workspace}?token={self._lab.token}")
        self.wait_until_loaded()

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """It starts with only a launcher open. A page that was closed, or left with a dialog or a menu, is replaced."""
        if self.page.is_closed():
            self._open()
        self.page.evaluate("jupyterapp.commands.execute('apputils:dismiss-notification')")
        yield
        if self.page.is_closed() or self.page.locator(".jp-Dialog, .lm-Menu").count():
            self.page.close()
        else:
            self.page.evaluate(TIDY)

    def wait_until_loaded(self) -> None:
        expect(self.page.get_by_role("tab", name="Deque", exact=True)).to_be_visible()
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def reload(self) -> None:
        self.page.reload()
        self.wait_until_loaded()

    def saved(self) -> dict:
        """The layout that a reload would bring back. JupyterLab saves it a moment after each change."""
        self.page.wait_for_timeout(0)  # lets the test's routes answer
        return self._lab.request("GET", f"lab/api/workspaces/{self._workspace}").json["data"]

    def show_panel(self) -> None:
        if not self.panel.is_visible():
            self.page.get_by_role("tab", name="Deque", exact=True).click()

    @contextlib.contextmanager
    def without_apps(self) -> Iterator[None]:
        """As for a browser that can reach Jupyter's port, and not the apps'."""
        self.page.route("**/.deque/ping", lambda route: route.abort())
        try:
            yield
        finally:
            self.page.unroute("**/.deque/ping")

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """What waits for the page to be idle, such as a dialog's first focus, is done only after this."""
        release = self.page.evaluate_handle(HOLD_IDLE_WORK)
        try:
            yield
        finally:
            release.evaluate("release => release()")

    @contextlib.contextmanager
    def slow(self, path: str) -> Iterator[list[Route]]:
        """The page's requests for that path of the API, which are sent only after this. A test may take one out."""
        url, held = re.compile(rf"/deque/api/v1/{path}(\?|$)"), []
        self.page.route(url, lambda route: held.append(route))
        try:
            yield held
        finally:
            while held:
                held.pop().continue_()
            self.page.unroute(url)

    def wait_for_request(self, held: list[Route]) -> None:
        wait_for(lambda: self.page.wait_for_timeout(0) or held, "the page to ask")

    def open_job(self, job: int) -> Locator:
        self.page.evaluate("id => void jupyterapp.commands.execute('deque:open-job', {id})", job)
        return self.tab(job)

    def open_page(self, name: str) -> Locator:
        """The Cluster or Manage tab."""
        self.show_panel()
        self.panel.get_by_role("button", name=name, exact=True).click()
        return self.region(name)

    def region(self, name: str) -> Locator:
        return self.page.get_by_role("main").get_by_role("region", name=name, exact=True)

    def fill(self, texts: dict[str, str]) -> None:
        """A dialog takes the focus a moment after it is drawn, which would send a key to the wrong field."""
        expect(self.dialog.locator(":focus")).to_have_count(1)
        for label, text in texts.items():
            self.dialog.get_by_label(label, exact=True).fill(text)

    def file(self, name: str) -> Locator:
        return self.page.get_by_role("region", name="File Browser Section").get_by_text(name, exact=True)

    def row(self, job: int, state: str = "") -> Locator:
        return self.panel.get_by_role("button", name=re.compile(rf"^Job {job}, .*{state}$"))

    def tab(self, job: int) -> Locator:
        return self.page.get_by_role("region", name=f"Job {job}", exact=True)

    def refresh_files(self) -> None:
        """By itself, the file browser looks every 10 s."""
        self.page.get_by_role("button", name="Refresh the file browser").click()

    def new_job(self, file: str = "") -> None:
        """The form, from the panel's plus button."""
        self.show_panel()
        self.panel.get_by_role("button", name="New job").click()
        self.fill({"Main file": file} if file else {})

    def open_form(self, file: str) -> None:
        self.refresh_files()
        self.file(file).click(button="right")
        self.page.get_by_role("menuitem", name="Run as job").click()

    def filter_jobs(self, label: str, choice: str) -> None:
        if not self.panel.get_by_label(label, exact=True).is_visible():
            press(self.panel, "Filter jobs")
        self.panel.get_by_label(label, exact=True).select_option(label=choice)

    def choose_action(self, template: str, action: str) -> None:
        if template.startswith("starter-") and not self.panel.get_by_role("list", name="Starter").is_visible():
            press(self.panel, "Starter notebooks")
        self.panel.get_by_role("button", name=f"Actions for {template}", exact=True).click()
        self.page.get_by_role("menu").get_by_role("menuitem", name=action).click()

    def template(self, name: str) -> Locator:
        """Its box in the form's picker."""
        return self.dialog.get_by_role("checkbox", name=name, exact=True)

    def add_fallbacks(self) -> None:
        self.dialog.get_by_label("Add fallbacks").check()

    def audit(self, view: Locator) -> None:
        """axe-core finds nothing in it, in the light theme or the dark. Other programs' pages are not ours to mend."""
        expect(view).to_be_visible()
        expect(view.get_by_text("Loading…")).to_have_count(0)
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        violations = view.evaluate(AUDIT, f"{self._lab.url}lab/api/themes/@jupyterlab/theme-dark-extension/index.css")
        assert not [(node["html"], node["failureSummary"]) for found in violations for node in found["nodes"]]

    def press(self, button: str) -> None:
        self.dialog.get_by_role("button", name=button, exact=True).click()

    def press_run(self) -> None:
        self.press("Run")

    def accept(self, button: str = "Save") -> None:
        """Presses it, and the dialog closes."""
        self.press(button)
        expect(self.dialog).to_have_count(0)

    def run_job(self) -> Any:
        """The job that the form made."""
        self.accept("Run")
        return self._lab.newest_job()

    def expect_mistake(self, label: str, words: str) -> None:
        field = self.dialog.get_by_label(label, exact=True)
        expect(field).to_have_accessible_description(re.compile(words))
        expect(field).to_have_attribute("aria-invalid", "true")
        expect(self.dialog.locator("[aria-invalid=true]:focus")).to_have_count(1)


def press(within: Locator, button: str) -> None:
    within.get_by_role("button", name=button, exact=True).click()


def choose(page: Locator, view: str) -> None:
    page.get_by_role("tab", name=view, exact=True).click()
