"""A real kernel, driven as any Jupyter client would."""

import contextlib
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager


@dataclass
class Ran:
    reply: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)

    def of(self, *kinds):
        return [message["content"] for message in self.messages if message["msg_type"] in kinds]

    def stream(self, name):
        return "".join(content["text"] for content in self.of("stream") if content["name"] == name)

    @property
    def shown(self):
        """The plain text of each rich output."""
        return [c["data"].get("text/plain") for c in self.of("display_data", "update_display_data", "execute_result")]

    @property
    def said(self):
        """All that Deque has told the user in it."""
        return "\n".join([*self.shown, self.stream("stderr")])

    @property
    def error(self):
        return "\n".join(self.reply.get("traceback", []))


class Kernel:
    def __init__(self, deque, name, **settings):
        self._deque, specs = deque, KernelSpecManager()
        specs.kernel_dirs = [f"{deque.env['JUPYTER_DATA_DIR']}/kernels", *specs.kernel_dirs]
        self.manager = KernelManager(kernel_name=name, kernel_spec_manager=specs, **settings)
        self.manager.start_kernel(env=deque.env, cwd=str(deque.work))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def send(self, code, **settings):
        return self.client.execute(code, **settings)

    def read(self, request, ran=None, until=None):
        """What comes for a request: all of it, or as much as makes `until(ran)` true."""
        ran = ran or Ran()
        while not (until and until(ran)):
            message = self.client.get_iopub_msg(timeout=90)
            if message["parent_header"].get("msg_id") == request:
                ran.messages.append(message)
                if message["content"].get("execution_state") == "idle" and not (until and until(ran)):
                    assert not until, ran
                    ran.reply = self.reply_to(request)
                    break
        return ran

    def reply_to(self, request):
        while (reply := self.client.get_shell_msg(timeout=90))["parent_header"]["msg_id"] != request:
            continue
        return reply["content"]

    def run(self, code, **settings):
        return self.read(self.send(code, **settings))

    def __call__(self, code):
        """What a cell that must succeed prints."""
        ran = self.run(code)
        assert ran.reply["status"] == "ok", (ran.error, ran.stream("stdout"), ran.stream("stderr"))
        return ran.stream("stdout")

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel()


def template(deque, name, text="", gpus=2):
    """The name of its kernel."""
    deque("template", "set", name, deque.write("t.yaml", f"resources: {{gpus: {gpus}}}\n{text}"))
    return f"deque-{name}"


def kernel(deque, name, **settings):
    return contextlib.closing(Kernel(deque, name, **settings))
