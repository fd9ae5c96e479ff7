"""A job on one node: where its code, environment and output are there."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass

from jupyter_deque.model.job import JobRecord, Ref
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.own_environment import OwnEnvironment
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.probe import Binding
from jupyter_deque.protocol.tasks import Layout

_OF_A_HOST = ("TMPDIR", "XDG_", "SSH_", "DISPLAY", "DBUS_", "HOSTNAME", "OLDPWD", "DEQUE_")
_OF_A_PYTHON = ("VIRTUAL_ENV", "CONDA_", "PYTHONHOME")
_OF_A_SYSTEM = (
    *("SHELL", "LD_", "DYLD_", "LANG", "LC_", "CUDA_HOME", "CUDA_PATH", "JAVA_HOME", "SSL_CERT_", "BASH_", "KRB5"),
    *("MODULE", "LMOD_", "LOADEDMODULES", "_LMFILES_"),
)
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True, kw_only=True)
class LaunchContext:
    job: JobRecord
    origin: Origin
    pool: Pool
    layout: Layout
    binding: Binding
    mlflow_url: str = ""
    secrets: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
    """The values of those of the job's that still exist."""
    follows: tuple[Ref, ...] = ()
    """The jobs and job sets that it comes after, directly or through others."""
    follows_a_copy: bool = False
    """One of those ran in a copy of the folder."""

    @classmethod
    def on(cls, binding: Binding, job: JobRecord, origin: Origin, pool: Pool, layout: Layout) -> LaunchContext:
        """With the job's origin as that node can honour it."""
        context = cls(job=job, origin=origin, pool=pool, layout=layout, binding=binding)
        if origin.packed and origin.packed.fallback and binding.sees:
            origin = origin.but(packed=None)
        kernels = {
            name: kernel.but(argv=[context.program(kernel.argv[0]), *kernel.argv[1:]])
            for name, kernel in origin.kernels.items()
            if "python" in os.path.basename(kernel.argv[0])
        }
        origin = origin.but(
            python=context.program(origin.python), kernels=origin.kernels | kernels, variables=context._variables()
        )
        return dataclasses.replace(context, origin=origin)

    def program(self, python: str) -> str:
        """That Python if the node has it, and otherwise the node's own for jobs, or Deque's."""
        probe = self.job.choice.probe
        is_missing = probe and python in probe.programs and python not in self.binding.programs
        return (self.binding.python or self.layout.python) if is_missing else python

    def _variables(self) -> dict[str, str]:
        variables, binding = self.origin.variables, self.binding
        path = variables.get("PATH", os.defpath)
        if binding.python and not binding.sees:
            variables, path = _of_no_computer(variables), binding.path
        if (python := self.program(self.origin.python)) != self.origin.python:
            path = f"{os.path.dirname(python)}:{path}"
            variables = {name: text for name, text in variables.items() if not name.startswith(_OF_A_PYTHON)}
            variables["PATH"] = path
        if binding.sees and binding.account == self.job.user and self.origin.has_folder:
            return variables
        own = {
            "HOME": binding.home,
            "USER": binding.account,
            "LOGNAME": binding.account,
            "PATH": f"{path}:{_SYSTEM_PATH}",
        }
        return {name: text for name, text in variables.items() if not name.startswith(_OF_A_HOST)} | own

    @property
    def shares_home(self) -> bool:
        return self.binding.can.shares_home

    @property
    def is_contained(self) -> bool:
        """Whether it runs in an image: in a container, or as a pod."""
        return bool(self.job.spec.environment.image) or self.binding.can.task_is_container

    def path(self, submitted: str) -> str | None:
        """Where a path of the submitter's is for the job. None if its snapshot doesn't hold it."""
        if not self.origin.packed:
            return submitted
        inside = self.origin.packed.relative(submitted)
        return inside and os.path.normpath(f"{self.layout.source}/{inside}")

    @property
    def work_dir(self) -> str:
        assert self.job.spec.work_dir, "admission settles where a job runs"
        is_there = self.origin.packed or self.binding.sees
        return (is_there and self.path(self.job.spec.work_dir)) or self.layout.source

    @property
    def file(self) -> str | None:
        is_there = self.origin.packed or self.binding.sees_file
        return self.path(self.job.spec.file) if self.job.spec.file and is_there else None

    @property
    def output(self) -> str:
        return output_on(self.binding, self.job) or self.layout.output

    @property
    def prefixes(self) -> list[tuple[str, str]]:
        """The kind and folder of each environment that the job runs in, the lowest first."""
        choice = self.job.choice
        built = zip(choice.recipes, self.binding.builds, strict=False)
        found = [("conda", choice.conda_prefix)] if choice.conda_prefix else []
        if choice.virtual_env and f"{choice.virtual_env}/bin/python" in self.binding.programs:
            found.append(("venv", choice.virtual_env))
        return found + [(r.kind, self.layout.prefix(key)) for r, key in built if r.kind not in ("image", "tool")]

    @property
    def passes_stop_on(self) -> bool:
        """A replica's host lets open requests finish first, and an R kernel's has its variables saved.

        MLflow's wrapper around those would pass nothing on. An extra Spark executor ends its processes in an order of
        its own.
        """
        spec = self.job.spec
        return bool(self.job.driver) or ((spec.kind == "service" or spec.is_r_kernel) and spec.tracking != "mlflow")

    @property
    def tool_prefix(self) -> str | None:
        built = zip(self.job.choice.recipes, self.binding.builds, strict=False)
        return next((self.layout.prefix(key) for recipe, key in built if recipe.kind == "tool"), None)

    @property
    def project(self) -> OwnEnvironment | None:
        return self.origin.project_of(self.job.choice.recipes)

    @property
    def environment_python(self) -> str | None:
        return f"{self.prefixes[-1][1]}/bin/python" if self.prefixes else None

    @property
    def store(self) -> str:
        return f"{self.layout.content}/{self.job.user}"

    @property
    def attachment(self) -> str | None:
        return self.origin.attachment and f"{self.store}/{self.origin.attachment}"


def _of_no_computer(variables: dict[str, str]) -> dict[str, str]:
    """Without those that name the submitter's own software or home. The cluster has its own for them."""
    home = f"{variables.get('HOME', '').rstrip('/')}/"
    return {
        name: text
        for name, text in variables.items()
        if not name.startswith(_OF_A_SYSTEM) and (home == "/" or home not in f"{text}/".replace(":", "/:"))
    }


def runs_in_copy(origin: Origin, binding: Binding) -> bool:
    """Whether a job works in a folder of its own there, and not in its submitter's."""
    return not binding.sees or bool(origin.packed and not origin.packed.fallback)


def root_of(origin: Origin, job: JobRecord) -> str:
    """The submitter's folder that such a copy stands for."""
    return origin.packed.root if origin.packed else str(job.spec.work_dir)


def output_on(binding: Binding, job: JobRecord) -> str | None:
    """The folder of `--output`, on a node that shares the submitter's files. Elsewhere Deque keeps the output."""
    return job.spec.output if binding.shares_files else None
