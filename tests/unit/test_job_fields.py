"""A job field is declared once, and all else follows from that."""

import json
import shutil
import subprocess
import sys

import pytest

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.spec import Spec, masked, with_secrets
from scripts.job_fields import OPTION_TABLE, ROOT, option_table
from tests.unit.test_panel_logic import run_in_panel

NEW_FIELD = '''
    licence_key: Annotated[Text | None, Option("--licence-key KEY"), Control("Licence key"), Secret] = None
    """The key to the solver's licence."""
'''
GENERATE = """
from scripts.job_fields import OPTION_TABLE, option_table, write_form_table
OPTION_TABLE.write_text(option_table())
write_form_table()
"""
IN_PYTHON = """
import json
from jupyter_deque.cli import submitting
from jupyter_deque.cli.parser import Parser
from jupyter_deque.client.options import spec_of
from jupyter_deque.model.spec import Spec, masked, with_secrets
from scripts.reference import job_fields

submitting.add_options(parser := Parser())  # as the commands and the magic do
given = submitting.spec_of(parser.parse_args(["--licence-key", "k"]))
print(json.dumps({
    "flag": given,
    "keyword": spec_of({"licence_key": "k"}),
    "masked": [masked(given), Spec.parse(given).masked().given()["licence_key"]],
    "sent back": with_secrets(masked(given), given),
    "reference": [row for row in job_fields.page().splitlines() if "licence_key" in row],
}))
"""
IN_THE_PANEL = """
import { changesBetween } from './src/run/changes';
import { commandLine } from './src/run/commandLine';
import { controlsOf } from './src/run/controls';
import { draftOf, entriesOf, requestFor } from './src/run/draft';
import { remember } from './src/run/memory';
import { emptyStorage, jobWith } from './tests/builders';

const before = draftOf(jobWith({ licence_key: '***' }));
const after = { ...before, licence_key: 'k' };
const changes = changesBetween(entriesOf(before), entriesOf(after));
const stored = emptyStorage();
remember(after);
console.log(JSON.stringify({
  control: controlsOf(before, { files: [], kernels: {}, environments: [], queues: [] }).at(-1).label,
  shown: before.licence_key,
  changes: requestFor(changes),
  command: commandLine(changes, 7),
  stored: JSON.parse([...stored.values()][0]).licence_key
}));
"""


def test_the_table_of_options_is_fresh():
    assert OPTION_TABLE.read_text() == option_table(), "Run `make reference`."


def test_a_submission_loads_neither_pydantic_nor_typing():
    code = "import sys; from jupyter_deque.cli.main import main; main(['submit', '--gpus', '1', 'nothing'])"
    command = [sys.executable, "-S", "-c", f"{code}; print(*sys.modules)"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "deque submit -- nothing" in done.stderr
    assert {"jupyter_deque.cli.submitting", "pydantic", "typing"} & {*done.stdout.split()} == {
        "jupyter_deque.cli.submitting"
    }


@pytest.mark.slow
def test_a_new_field_reaches_the_flag_the_keyword_masking_the_form_and_the_reference(tmp_path):
    for folder in ("jupyter_deque", "scripts", "labextension/src", "labextension/tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("static"))
    (tmp_path / "labextension/node_modules").symlink_to(ROOT / "labextension/node_modules")
    spec = tmp_path / "jupyter_deque/model/spec.py"
    head = "from jupyter_deque.model.declaration import Secret\nclass Spec(Model):"
    text = spec.read_text().replace("class Spec(Model):", head)
    spec.write_text(text.replace("    security_context:", f"{NEW_FIELD}    security_context:", 1))

    subprocess.run([sys.executable, "-c", GENERATE], cwd=tmp_path, check=True)

    assert json.loads(subprocess.check_output([sys.executable, "-c", IN_PYTHON], cwd=tmp_path)) == {
        "flag": {"licence_key": "k"},
        "keyword": {"licence_key": "k"},
        "masked": [{"licence_key": "***"}, "***"],
        "sent back": {"licence_key": "k"},
        "reference": ["| `licence_key` | text |  | `--licence-key` | The key to the solver's licence. |"],
    }
    node = ["node", "--import", "./tests/register.mjs", "--input-type=module", "--eval", IN_THE_PANEL]
    assert json.loads(run_in_panel(tmp_path / "labextension", *node)) == {
        "control": "Licence key",
        "shown": "***",
        "changes": {"licence_key": "k"},
        "command": "deque rerun 7 --licence-key k",
        "stored": "",
    }


def with_variables(**variables):
    return {"name": "a", "environment": {"image": "b", "variables": variables}}


def test_a_spec_and_its_json_are_masked_alike():
    spec = with_variables(KEY="secret")
    assert masked(spec) == Spec.parse(spec).masked().given() == with_variables(KEY="***")
    assert spec == with_variables(KEY="secret")
    assert masked({"name": "a"}) == Spec(name="a").masked().given() == {"name": "a"}


def test_a_masked_value_that_comes_back_keeps_what_it_stood_for():
    before = with_variables(KEY="secret", GONE="1")
    assert with_secrets(with_variables(KEY="***", NEW="2"), before) == with_variables(KEY="secret", NEW="2")
    with pytest.raises(Invalid, match="OTHER is masked"):
        with_secrets(with_variables(OTHER="***"), before)


def test_a_refusal_does_not_quote_a_secret():
    with pytest.raises(Invalid, match="variables") as refusal:
        Spec.parse(with_variables(KEY="hunter2\ud800"))
    assert "hunter2" not in refusal.value.message
