"""The panel's tests share one JupyterLab and one page, since starting and loading those costs more than most tests."""

from __future__ import annotations

from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser

from tests.jupyter.browser import Window, chromium
from tests.jupyter.lab import HUB_BASE_URL, Lab
from tests.support import need


@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    lab = Lab(tmp_path_factory.mktemp("lab"), base_url=HUB_BASE_URL)
    with (lab.deque_home / "deque_config.py").open("a") as settings:
        settings.write("c.Controller.log_search_url = 'https://kibana.example.org'\n")
    with lab:
        yield lab


@pytest.fixture
def lab(shared_lab: Lab) -> Iterator[Lab]:
    with shared_lab.borrowed():
        yield shared_lab


@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    need("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def shared_window(browser: Browser, shared_lab: Lab) -> Iterator[Window]:
    with Window(browser, shared_lab, "shared") as window:
        yield window


@pytest.fixture
def window(shared_window: Window, lab: Lab) -> Iterator[Window]:
    with shared_window.borrowed():
        yield shared_window


@pytest.fixture
def throwaway_window(window: Window) -> Iterator[Window]:
    """For a test that leaves in the page what closing its tabs won't undo, such as a filter or a faked answer."""
    yield window
    window.page.close()
