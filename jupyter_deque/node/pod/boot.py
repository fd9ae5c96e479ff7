"""A pod's command. It takes the rest of the program from the controller, so an image needs nothing of Deque's."""

import json
import os
import signal
import socket
import sys
import time
import zipfile


def end(cause: str, message: str) -> None:
    with open("/dev/termination-log", "w") as file:
        json.dump({"result": {"cause": cause, "message": message, "ended_at": time.time()}}, file)
    sys.exit(1)


def boot(port: str, patience_s: str, archive: str) -> None:
    if sys.hexversion < 0x030A0000:
        end("not_started", "The image's python3 is older than 3.10. Use a newer image.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    signal.signal(signal.SIGALRM, lambda *_: end("gpu_taken", "Its pod gave up waiting for the controller."))
    signal.alarm(int(patience_s))
    listener = socket.create_server(("127.0.0.1", int(port)))
    while not os.path.exists(archive):
        try:
            with listener.accept()[0] as caller, caller.makefile("rwb") as stream:
                caller.settimeout(30)
                if (request := json.loads(stream.readline())).get("path") == archive:
                    caller.sendall(b'{"wanted": true}\n')
                    if len(data := stream.read(request["size"])) == request["size"]:
                        with open(archive, "wb") as file:
                            file.write(data)
                        caller.sendall(b"{}\n")
        except (OSError, ValueError):
            continue
    zipfile.ZipFile(archive).extractall(archive[:-4])
    sys.path.insert(0, archive[:-4])
    __import__("jupyter_deque.node.pod.host", fromlist=["_"]).Host(listener).run()


if __name__ == "__main__":
    boot(*sys.argv[1:])
