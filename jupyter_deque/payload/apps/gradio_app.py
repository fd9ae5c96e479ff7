"""usage: apps.gradio_app TEXT PATH [ARGS...]. Runs a Gradio script, whether or not it calls `launch`."""

from __future__ import annotations

import importlib
import inspect
import os
import shutil
import signal
import sys
import tempfile
import threading
from typing import Any

from ..imports import once_imported
from .private_socket import PrivateSocket
from .script import Script, require, the_one


def _launch_privately(blocks: Any, private: PrivateSocket) -> None:
    launch = blocks.Blocks.launch
    signature = inspect.signature(launch)
    ours = {"server_name": "127.0.0.1", "server_port": int(os.environ["PORT"]), "root_path": ""}
    ours |= dict.fromkeys(("share", "inbrowser", "inline", "debug", "ssr_mode"), False)
    ours |= dict.fromkeys(("ssl_keyfile", "ssl_certfile")) | {"num_workers": 0}  # workers have ports of their own
    ours |= {"quiet": True, "prevent_thread_lock": True}

    def privately(*args: Any, **keywords: Any) -> Any:
        asked = signature.bind(*args, **keywords).arguments
        if private.is_taken:
            raise RuntimeError("A service has one app, and this is a second launch(). Use gr.TabbedInterface.")
        if asked.get("share"):
            print("[deque] share=True is left out, since anyone could open that link. Use --allow or a token.")
        with private.hidden():
            result = launch(**{**asked, **{name: ours[name] for name in ours if name in signature.parameters}})
        if asked.get("debug") or not asked.get("prevent_thread_lock"):
            asked["self"].block_thread()
        return result

    blocks.Blocks.launch = privately


def _call_itself_privately(httpx: Any, private: PrivateSocket) -> None:
    """Gradio starts its queue, and serves MCP, by requests to its own port."""
    handle, own = httpx.HTTPTransport.handle_request, httpx.HTTPTransport(uds=private.path)
    address = ("127.0.0.1", int(os.environ["PORT"]))

    def handle_request(transport: Any, request: Any) -> Any:
        return handle(own if (request.url.host, request.url.port) == address else transport, request)

    httpx.HTTPTransport.handle_request = handle_request


def _heed_the_prefix(route_utils: Any) -> None:
    """A client with a token may come under one, and follows the addresses in Gradio's answers."""
    get_root_url = route_utils.get_root_url

    def with_prefix(request: Any, *args: Any, **keywords: Any) -> str:
        root = str(get_root_url(request, *args, **keywords))
        scheme, _, rest = root.partition("://")
        host, slash, path = rest.partition("/")
        return f"{scheme}://{host}{request.headers.get('x-forwarded-prefix', '').rstrip('/')}{slash}{path}"

    route_utils.get_root_url = with_prefix


def _keep_uploads_private() -> None:
    """Gradio's own folder for them is one for all the users of a node."""
    if "GRADIO_TEMP_DIR" in os.environ:
        return
    folder, pid = tempfile.mkdtemp(prefix="gradio-"), os.getpid()
    os.environ["GRADIO_TEMP_DIR"] = folder

    def leave(number: int, _: object) -> None:
        if os.getpid() == pid:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(128 + number)

    signal.signal(signal.SIGTERM, leave)


def main() -> None:
    require("gradio")
    _keep_uploads_private()
    private = PrivateSocket()
    private.take_over_uvicorn()
    # Not before the script imports them, since it may set variables first.
    once_imported("gradio.blocks", lambda blocks: _launch_privately(blocks, private))
    once_imported("gradio.route_utils", _heed_the_prefix)
    once_imported("httpx", lambda httpx: _call_itself_privately(httpx, private))
    module = Script(*sys.argv[1:]).run()
    if private.is_taken:
        threading.Event().wait()  # it was launched with prevent_thread_lock
    elif isinstance(app := vars(module).get("app"), importlib.import_module("fastapi").FastAPI):
        importlib.import_module("uvicorn").run(app, log_level="warning")  # with Gradio mounted in it
    else:
        demo: Any = the_one(module, importlib.import_module("gradio").Blocks, "demo", "Gradio")
        demo.launch()
