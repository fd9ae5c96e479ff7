"""A job on one node: where its code, environment and output are there."""

from __future__ import annotations

import os
from dataclasses import dataclass

from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.origin import Origin, Packed
from jupyter_deque.model.pool import Pool
from jupyter_deque.wire.tasks import Layout


@dataclass(frozen=True, kw_only=True)
class Setting:
    job: JobRecord
    origin: Origin
    pool: Pool
    layout: Layout

    def path(self, submitted: str) -> str | None:
        """Where a path of the submitter's is for the job. None if its snapshot doesn't hold it."""
        if not self.origin.packed:
            return submitted
        inside = self.origin.packed.relative(submitted)
        return inside and os.path.normpath(f"{self.layout.source}/{inside}")

    @property
    def work_dir(self) -> str:
        assert self.job.spec.work_dir, "admission settles where a job runs"
        return self.path(self.job.spec.work_dir) or self.layout.source

    @property
    def file(self) -> str | None:
        return self.job.spec.file and self.path(self.job.spec.file)

    @property
    def output(self) -> str:
        return self.job.spec.output or self.layout.output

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
    def attachment(self) -> str | None:
        key = self.origin.attachment
        return key and f"{self.layout.snapshots}/{snapshot_name(self.job.user, key)}"

    def unpack_step(self, packed: Packed) -> list[str]:
        layout = self.layout
        archive = f"{layout.snapshots}/{snapshot_name(self.job.user, packed.key)}"
        return [layout.python, "-I", f"{layout.payload}/unpack.py", archive, layout.source]


def snapshot_name(user: str, key: str) -> str:
    """By user, so that knowing another's key gives nothing."""
    return f"{user}-{key}.tar"
