"""usage: apps.dash_app TEXT PATH [ARGS...]. Runs a Dash script, whether or not it calls `run`."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..imports import once_imported
from .private_socket import PrivateSocket
from .script import Script, require, the_one


def _serve(server: Any, private: PrivateSocket) -> None:
    """Never with the debugger, which would run any visitor's code, or the reloader."""
    if hasattr(server, "wsgi_app"):
        serving = importlib.import_module("werkzeug.serving")
        listener = private.listen()
        serving.make_server(f"unix://{private.path}", 0, server, threaded=True, fd=listener.fileno()).serve_forever()
    else:
        require("uvicorn")
        importlib.import_module("uvicorn").run(server, log_level="warning")


def main() -> None:
    require("dash")
    private = PrivateSocket()
    private.take_over_uvicorn()

    def patch_dash(dash: Any) -> None:
        dash.Dash.run = lambda app, *_, **__: _serve(app.server, private)
        if "run_server" in vars(dash.Dash):
            dash.Dash.run_server = dash.Dash.run

    def patch_flask(flask: Any) -> None:
        flask.Flask.run = lambda server, *_, **__: _serve(server, private)

    once_imported("dash.dash", patch_dash)
    once_imported("flask.app", patch_flask)
    module = Script(*sys.argv[1:]).run()
    if not private.is_taken:
        app: Any = the_one(module, importlib.import_module("dash").Dash, "app", "Dash")
        _serve(app.server, private)
