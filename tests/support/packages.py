"""Tiny packages for real pip and real micromamba to install, from folders of the test's own."""

import hashlib
import io
import json
import sysconfig
import tarfile
import zipfile


def wheel(folder, name, version="1.0"):
    """Its module has `VERSION`."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version!r}\n")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")


def slow_project(folder, before_building):
    """A project whose build runs a shell line first. It installs `slow`."""
    wheel(folder / "made", "slow")
    backend = f"""
import os, shutil
def build_wheel(directory, *args, **kwargs):
    os.system({before_building!r})
    return os.path.basename(shutil.copy("made/slow-1.0-py3-none-any.whl", directory))
"""
    (folder / "backend.py").write_text(backend)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )


def conda_channel(folder):
    """A channel with one package, `greeter`: a program, and a variable that activation sets."""
    index = {"name": "greeter", "version": "1.0", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    files = {
        "bin/greet": '#!/bin/sh\necho "hello $GREETED $FROM_YAML"\n',
        "etc/conda/activate.d/a.sh": "export GREETED=you\n",
    }
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "size_in_bytes": len(text),
            "sha256": hashlib.sha256(text.encode()).hexdigest(),
        }
        for path, text in files.items()
    ]
    files |= {"info/index.json": json.dumps(index), "info/paths.json": json.dumps({"paths": paths, "paths_version": 1})}
    package = folder / "noarch" / "greeter-1.0-0.tar.bz2"
    package.parent.mkdir(parents=True)
    with tarfile.open(package, "w:bz2") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    record = index | {"size": package.stat().st_size, "sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    (package.parent / "repodata.json").write_text(
        json.dumps({"info": {"subdir": "noarch"}, "packages": {package.name: record}})
    )
    return f"file://{folder}"


BACKEND = """
import os, tomllib, zipfile

def build_editable(directory, *args, **kwargs):
    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    name, needs = project["name"], "".join(f"Requires-Dist: {line}\\n" for line in project["dependencies"])
    info = f"{name}-0.1.dist-info"
    with zipfile.ZipFile(f"{directory}/{name}-0.1-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.pth", os.path.abspath("src"))
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 0.1\\n{needs}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"{name}-0.1-py3-none-any.whl"
"""


def uv_project(folder, *needs):
    """The package `lab`, in src/, whose index is its own folder `wheels`. That has `tiny` 1.0."""
    wheel(folder / "wheels", "tiny")
    (folder / "src/lab").mkdir(parents=True, exist_ok=True)
    (folder / "src/lab/__init__.py").write_text("WORD = 'first'\n")
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "lab"\nversion = "0.1"\nrequires-python = ">=3.9"\ndependencies = {list(needs)}\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        '[tool.uv]\nno-index = true\nfind-links = ["wheels"]\n'
    )


def ipykernel_wheel(folder):
    """Real ipykernel needs some thirty packages. This one finds them where the tests have theirs."""
    wheel(folder, "ipykernel", "99")
    with zipfile.ZipFile(folder / "ipykernel-99-py3-none-any.whl", "a") as archive:
        archive.writestr(
            "ipykernel/__init__.py",
            f"import sys; sys.path.insert(-1, {sysconfig.get_path('purelib')!r})\n"
            "del sys.modules['ipykernel']; import ipykernel\n",
        )
