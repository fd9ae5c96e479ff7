"""Whose change it is, where nothing saw who wrote the file."""

import pytest

from jupyter_deque.node.submitted.own_writes import OwnWrites
from jupyter_deque.payload.site.deque_commands import Effects


@pytest.mark.parametrize(
    ("command", "script", "name", "is_own"),
    [
        ("python t.py", "frame.write_json('a.json')", "a.json", True),
        ("python t.py a.json", "model.save_model(sys.argv[1])", "a.json", True),
        ("python t.py a.json", "", "a.json", False),
        ("python t.py", "parser.add_argument('--params', default='a.yaml')", "a.yaml", False),
        ("python t.py", "frame.write_json(f'res/{name}.json')", "res/a.json", False),
        ("python t.py", "frame = read_json('a.json')", "a.json", False),
        ("python t.py", "train('config.json')", "config.json", False),
        ("python t.py", "train('b.json')", "a.json", False),
        ("Rscript t.R", "write_yaml(x, 'a.yaml')", "a.yaml", True),
        ("Rscript t.R --out a.yaml", "", "a.yaml", True),
        ("Rscript t.R", "x <- yaml::read_yaml('a.yaml')", "a.yaml", False),
        ("Rscript t.R a.yaml", "", "a.yaml", False),
    ],
)
def test_a_change_is_the_jobs_if_its_code_names_the_file_as_a_writer_would(tmp_path, command, script, name, is_own):
    (file := tmp_path / command.split()[1]).write_text(script)
    root, path = str(tmp_path), str(tmp_path / name)
    code = {"journal": f"{root}/journal", "work_dir": root, "roots": [root], "command": command, "file": ""}
    assert OwnWrites(code, [Effects(command, lambda _: None)], [str(file), path]).may_be_own(path) is is_own
