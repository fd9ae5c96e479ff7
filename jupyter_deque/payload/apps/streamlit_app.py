"""usage: apps.streamlit_app TEXT PATH [ARGS...]. Runs a Streamlit script."""

from __future__ import annotations

import importlib
import os
import sys

from .private_socket import PrivateSocket
from .script import Script, require


def main() -> None:
    require("streamlit")
    script = Script(*sys.argv[1:])
    script.compiled()  # Streamlit runs it only for a visitor, and would be ready even so
    for package in script.missing_imports():
        require(package)
    del sys.path[0]  # Streamlit adds that itself, once its own modules are loaded
    private = PrivateSocket()
    private.take_over_uvicorn()
    private.take_over_tornado()
    settings = {
        "server.address": "127.0.0.1",  # it binds that for a moment, and accepts nothing there
        "server.port": os.environ["PORT"],
        "server.baseUrlPath": "",
        "server.headless": "true",
        "server.fileWatcherType": "none",
        "server.runOnSave": "false",
        "global.developmentMode": "false",
    }
    os.environ.setdefault("STREAMLIT_LOGGER_HIDE_WELCOME_MESSAGE", "true")  # its address would be wrong
    os.environ.setdefault("STREAMLIT_CLIENT_TOOLBAR_MODE", "viewer")  # or a visitor could clear everyone's cache
    flags = [f"--{name}={value}" for name, value in settings.items()]
    importlib.import_module("streamlit.web.cli").main(
        ["run", *flags, script.text_path, "--", *script.args], prog_name="streamlit"
    )
