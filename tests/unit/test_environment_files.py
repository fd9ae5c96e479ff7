"""What `deque environment set` takes, and what it sends."""

import pytest
import yaml

from jupyter_deque.client.catalog import set_environment
from jupyter_deque.formats.environments import read_definition
from jupyter_deque.model.errors import Invalid


class Controller:
    def request(self, method, path, change):
        _, text, warnings = read_definition(change["text"], change["file_name"])
        return {"text": text, "warnings": warnings}


def define(folder, name, text):
    (folder / name).write_text(text)
    return set_environment(Controller(), "e", str(folder / name))


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("pyproject.toml", '[project]\nname = "a"\ndependencies = ["numpy"]', "pip freeze"),
        ("setup.py", "from setuptools import setup\nsetup()", "pip freeze"),
        ("Dockerfile", "FROM python:3.12\nRUN pip install numpy", "FROM python"),
        ("a.ipynb", '{"cells": []}', "pip freeze"),
        ("list.txt", "Package Version\n------- -------\nnumpy   2.0", "Package Version"),
        ("export.txt", "# platform: linux-64\nnumpy=2.0=py312_0", "conda env export"),
        ("explicit.txt", "@EXPLICIT\nhttps://example.org/a-1-0.conda", "conda env export"),
        ("r.txt", "numpy\npip install torch", "pip install torch"),
        ("r.txt", "numpy\n--no-such-option", "no-such-option"),
        ("r.txt", "-e ./gone", "gone"),
        ("r.txt", "wheels/gone.whl", "gone.whl"),
        ("r.txt", "-e .", "pyproject.toml"),
        ("r.txt", "--no-index", "lists no packages"),
        ("e.yml", "dependencies: [-e .]", "under `- pip:`"),
        ("e.yml", "dependencies: ['git+https://example.org/a.git']", "under `- pip:`"),
        ("e.yml", "dependencies: [{numpy: 2.0}]", "line 1"),
        ("e.yml", "dependencies: [[numpy]]", "line 1"),
        ("e.yml", "dependencies:\n- python\n- pip: numpy", "line 3"),
        ("e.yml", "dependencies:\n- pip: [numpy=2.0]", "numpy=2.0"),
        ("e.yml", "dependencies:\n- pip: [-e ./gone]", "gone"),
        ("e.yml", "dependencies: [python]\nvariables: {A: [1]}", "line 2"),
    ],
)
def test_a_file_that_nothing_can_be_built_from_is_refused(tmp_path, name, text, says):
    with pytest.raises(Invalid, match=f"(?s){says}"):
        define(tmp_path, name, text)


@pytest.mark.parametrize(
    "line",
    [
        "torch[extra] >=2.0,<3 ; python_version > '3.8'",
        "numpy==2.0 --hash=sha256:abc",
        "a @ git+https://${TOKEN}@example.org/a.git@v1",
        "-e git+ssh://git@example.org/a.git#egg=a",
        "https://example.org/a-1-py3-none-any.whl",
        "/only/on/nodes/a-1-py3-none-any.whl",
        "--extra-index-url=https://example.org/simple\n-ihttps://example.org\n--pre\na",
    ],
)
def test_what_pip_takes_is_kept(tmp_path, line):
    assert define(tmp_path, "r.txt", line)["text"] == f"{line}\n"


def test_what_conda_takes_is_kept(tmp_path):
    packages = [
        "python=3.12",
        "conda-forge::numpy >=2,<3",
        "a 1.0 py_0",
        "_b[build=*gpu*]",
        "https://example.org/c.conda",
    ]
    kept = define(tmp_path, "e.yml", yaml.safe_dump({"dependencies": packages}))
    assert yaml.safe_load(kept["text"]) == {"dependencies": packages}


@pytest.mark.parametrize("pip", ["\n  - -e .[dev]  # ours\n  - -r more.txt", " ['-e .[dev]', -r file:more.txt]"])
def test_a_conda_files_paths_start_at_its_folder(tmp_path, pip):
    for name, text in {
        "pyproject.toml": "",
        "more.txt": "-c pins.txt\n./a.whl",
        "pins.txt": "a<2",
        "a.whl": "",
    }.items():
        (tmp_path / name).write_text(text)
    defined = define(tmp_path, "e.yml", f"# ours\n\nnmae: a\nchannels: [./local]\ndependencies:\n- python\n- pip:{pip}")
    assert yaml.safe_load(defined["text"]) == {
        "channels": [f"file://{tmp_path}/local"],
        "dependencies": ["python", {"pip": [f"-e '{tmp_path}[dev]'", f"-c {tmp_path}/pins.txt", f"{tmp_path}/a.whl"]}],
    }
    assert "line 3: nmae" in defined["warnings"][0]
