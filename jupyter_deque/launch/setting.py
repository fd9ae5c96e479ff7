"""A job on one node: where its code, environment and output are there."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass

from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.visit import LOCAL, Stay
from jupyter_deque.wire.tasks import Layout

_OF_A_HOST = ("TMPDIR", "XDG_", "SSH_", "DISPLAY", "DBUS_", "HOSTNAME", "OLDPWD", "DEQUE_")
_OF_A_PYTHON = ("VIRTUAL_ENV", "CONDA_", "PYTHONHOME")
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_LAY_OUT = "import sys; sys.path.append(sys.argv.pop(1)); from jupyter_deque.machine.lay_out import main; main()"


@dataclass(frozen=True, kw_only=True)
class Setting:
    job: JobRecord
    origin: Origin
    pool: Pool
    layout: Layout
    stay: Stay
    mlflow_url: str = ""

    @classmethod
    def on(cls, stay: Stay, job: JobRecord, origin: Origin, pool: Pool, layout: Layout) -> Setting:
        """With the job's origin as that node can honour it."""
        setting = cls(job=job.but(builds=stay.builds), origin=origin, pool=pool, layout=layout, stay=stay)
        if origin.packed and origin.packed.fallback and stay.sees:
            origin = origin.but(packed=None)
        kernels = {
            name: kernel.but(argv=[setting.program(kernel.argv[0]), *kernel.argv[1:]])
            for name, kernel in origin.kernels.items()
            if "python" in os.path.basename(kernel.argv[0])
        }
        origin = origin.but(
            python=setting.program(origin.python), kernels=origin.kernels | kernels, variables=setting._variables()
        )
        return dataclasses.replace(setting, origin=origin)

    def program(self, python: str) -> str:
        """That Python if the node has it, and otherwise Deque's own."""
        ask = self.job.choice.ask
        return self.layout.python if ask and python in ask.programs and python not in self.stay.programs else python

    def _variables(self) -> dict[str, str]:
        variables, stay = self.origin.variables, self.stay
        path = variables.get("PATH", os.defpath)
        if self.program(self.origin.python) != self.origin.python:
            path = f"{os.path.dirname(self.layout.python)}:{path}"
            variables = {name: text for name, text in variables.items() if not name.startswith(_OF_A_PYTHON)}
            variables["PATH"] = path
        if stay.sees and stay.account == self.job.user and self.origin.has_folder:
            return variables
        own = {"HOME": stay.home, "USER": stay.account, "LOGNAME": stay.account, "PATH": f"{path}:{_SYSTEM_PATH}"}
        return {name: text for name, text in variables.items() if not name.startswith(_OF_A_HOST)} | own

    @property
    def is_local(self) -> bool:
        return self.stay.backend == LOCAL

    def path(self, submitted: str) -> str | None:
        """Where a path of the submitter's is for the job. None if its snapshot doesn't hold it."""
        if not self.origin.packed:
            return submitted
        inside = self.origin.packed.relative(submitted)
        return inside and os.path.normpath(f"{self.layout.source}/{inside}")

    @property
    def work_dir(self) -> str:
        assert self.job.spec.work_dir, "admission settles where a job runs"
        is_there = self.origin.packed or self.stay.sees
        return (is_there and self.path(self.job.spec.work_dir)) or self.layout.source

    @property
    def file(self) -> str | None:
        is_there = self.origin.packed or self.stay.sees_file
        return self.path(self.job.spec.file) if self.job.spec.file and is_there else None

    @property
    def output(self) -> str:
        return output_on(self.stay, self.job) or self.layout.output

    @property
    def prefixes(self) -> list[tuple[str, str]]:
        """The kind and folder of each environment that the job runs in, the lowest first."""
        choice = self.job.choice
        built = zip(choice.recipes, self.job.builds, strict=False)
        found = [("conda", choice.conda_prefix)] if choice.conda_prefix else []
        return found + [(recipe.kind, self.layout.prefix(key)) for recipe, key in built if recipe.kind != "image"]

    @property
    def environment_python(self) -> str | None:
        return f"{self.prefixes[-1][1]}/bin/python" if self.prefixes else None

    @property
    def store(self) -> str:
        return f"{self.layout.content}/{self.job.user}"

    @property
    def attachment(self) -> str | None:
        return self.origin.attachment and f"{self.store}/{self.origin.attachment}"

    def lay_out_step(self) -> list[str]:
        """Makes the job's copy of its code."""
        layout, packed = self.layout, self.origin.packed
        package_parent = os.path.dirname(os.path.dirname(layout.payload))
        unseen_root = packed.root if packed and (self.stay.is_pod or not self.stay.sees) else ""
        snapshot = [self.store, packed.key if packed else "", unseen_root]
        folders = [self.output, layout.source, layout.scratch]
        return [layout.python, "-I", "-S", "-c", _LAY_OUT, package_parent, *snapshot, *folders]


def runs_in_copy(origin: Origin, stay: Stay) -> bool:
    """Whether a job works in a folder of its own there, and not in its submitter's."""
    return not stay.sees or bool(origin.packed and not origin.packed.fallback)


def root_of(origin: Origin, job: JobRecord) -> str:
    """The submitter's folder that such a copy stands for."""
    return origin.packed.root if origin.packed else str(job.spec.work_dir)


def output_on(stay: Stay, job: JobRecord) -> str | None:
    """The folder of `--output`, on a node that shares the submitter's files. Elsewhere Deque keeps the output."""
    return job.spec.output if stay.sees and not stay.is_pod else None
