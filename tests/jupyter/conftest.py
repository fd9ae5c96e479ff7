from __future__ import annotations

import uuid
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser

from tests.jupyter.browser import Window, chromium
from tests.jupyter.lab import Lab
from tests.support import need


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    """As under JupyterHub: a base URL with an escape in it. Its root is not its working folder."""
    with Lab(tmp_path_factory.mktemp("lab"), base_url="/user/a%40b/") as lab:
        yield lab


@pytest.fixture
def lab(shared_lab: Lab) -> Iterator[Lab]:
    yield shared_lab
    shared_lab.end_jobs()


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    need("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def window(browser: Browser, lab: Lab) -> Iterator[Window]:
    with Window(browser, lab, workspace=uuid.uuid4().hex) as window:
        yield window
