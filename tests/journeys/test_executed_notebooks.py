"""An executed notebook holds what Jupyter would have shown. nbclient stands for Jupyter."""

import json
import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.notebooks import executed, notebook

pytestmark = pytest.mark.slow

OUTPUTS = (
    "import sys\nfrom IPython.display import *\ndef say(text, file=sys.stdout): print(text, file=file, flush=True)",
    "say('one'); say('two'); say('oh', sys.stderr); say('three'); 6 * 7",
    "display(HTML('<b>é</b>'), JSON({'a': [1]})); display({'image/png': 'AAAA'}, metadata={'m': 1}, raw=True)",
    "handle = display('first', display_id=True); handle.update('second')",
    "display('same', display_id='twice'); say('between')",
    "handle.update(Markdown('*from a later cell*')); display('again', display_id='twice');",
    "say('gone'); display('gone', display_id='cleared'); clear_output(); say('stays')",
    "update_display('nowhere', display_id='cleared'); say('gone'); clear_output(wait=True); display('stays')",
    "say('stays, since nothing follows'); clear_output(wait=True)",
    "say('of the next cell')",
    ("say('before'); raise ValueError('on purpose')", "raises-exception"),
    ("say('never')", "skip-execution"),
    "",
    "import comm; c = comm.create_comm('no widget', {'a': 1}); c.send({'state': {'b': 2}}); c.close()",
    "get_ipython().set_next_input('1'); 'a result'",
)
WIDGETS = (
    "import ipywidgets as w\nfrom IPython.display import *\ndef say(text): print(text, flush=True)",
    "out = w.Output(); display(out); say('accuracy 0.9')\nwith out:\n    say('gone'); clear_output(); say('kept')",
    "with out:\n    say('more'); print('1\\r2', flush=True); display(HTML('<i>rich</i>')); 1 / 0\nsay('outside')",
    "say([output['output_type'] for output in out.outputs])",
    "out.append_stdout('appended')",
    "a, b = w.Output(), w.Output()\nwith a:\n    say('a')\n    with b:\n        say('b')\n    say('a again')",
    "b.clear_output(wait=True)\nwith b: say('b anew')\nb.clear_output(wait=True)",
    "slider = w.IntSlider(3); display(w.VBox([slider, w.Label('é')])); slider.value = 7; slider.send({'custom': 1})",
    "image = w.Image(value=b'old'); image.value = b'\\x89new'; image",
    "closed = w.Button(); closed.close()",
    "@w.interact(n=2)\ndef square(n): say(n * n)",
)


def comparable(content):
    """With consecutive streams joined, as JupyterLab has them, and the widgets numbered in their order."""
    for cell in content.cells:
        joined = []
        for output in cell.outputs:
            if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
                joined[-1].text += output.text
            else:
                joined.append(output)
        cell.outputs = joined
    cells = [{key: cell[key] for key in ("execution_count", "outputs")} for cell in content.cells]
    text = json.dumps({"cells": cells, **{key: content.metadata.get(key) for key in ("language_info", "widgets")}})
    widgets = content.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {})
    for number, model_id in enumerate(widgets.get("state", ())):
        text = text.replace(model_id, f"model-{number}")
    return json.loads(re.sub(r"0x[0-9a-f]{6,}", "ADDRESS", text))


def run(deque, text, *options, **settings):
    deque.write("n.ipynb", text)
    return executed(deque.until(deque.submit(*options, "n.ipynb", **settings), "succeeded"), "n.ipynb")


@pytest.mark.parametrize("cells", [OUTPUTS, WIDGETS], ids=["outputs", "widgets"])
def test_it_equals_what_nbclient_makes(common, cells):
    text = notebook(*cells)
    # With widgets, nbclient now and then sleeps through a reply until its time-out, and without one for ever.
    theirs = NotebookClient(nbformat.reads(text, 4), timeout=30).execute(env=common.env)
    assert comparable(run(common, text)) == comparable(theirs)


def test_redraws_take_no_space_and_no_mix_of_streams_escapes_the_cap(common):
    redraws = "print('real')\nfor n in range(12_000): print(f'\\r{n:80}', end='', flush=n % 50 == 0)"
    mixed = "import sys\nfor n in range(300): print(n, 'x' * 9999, file=(sys.stdout, sys.stderr)[n % 2], flush=True)"
    bar, flood = run(common, notebook(redraws, mixed)).cells
    assert [output.text for output in bar.outputs] == [f"real\n{11_999:80}"]
    text = "".join(output.text for output in flood.outputs)
    assert 400_000 < len(text) <= 1_000_000
    assert text.startswith("[Earlier output is in the job's log.]")
    assert text.splitlines()[-1].startswith("299 ")


@pytest.mark.parametrize(
    ("kernelspec", "options", "more"),
    [
        ({"name": "python", "display_name": "Python"}, [], {}),
        ({"language": "python"}, ["--kernel", "python3"], {}),
        ({"name": "gone", "display_name": "Gone", "language": "R"}, ["--kernel", "python"], {}),
        ({"name": "deque-cpu-small", "display_name": "cpu-small"}, [], {"template": "cpu-small", "magics": True}),
    ],
    ids=["named python", "nameless", "replaced", "a template"],
)
def test_it_names_the_kernel_that_ran_and_leaves_no_history(common, tmp_path, kernelspec, options, more):
    content = json.loads(notebook("%deque queue list" if more else "1"))
    content["metadata"] = {"kernelspec": kernelspec, "language_info": {"name": "stale"}}
    metadata = run(common, json.dumps(content), *options, env={"IPYTHONDIR": str(tmp_path)}).metadata
    assert metadata.kernelspec == {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
    assert (metadata.language_info.name, metadata.get("deque", {})) == ("python", more)
    assert [path.name for path in tmp_path.rglob("*") if "history" in path.name or path.name == "startup"] == [
        "startup"
    ]


def test_a_nameless_kernel_of_another_language_must_be_chosen(common):
    common.write("r.ipynb", json.dumps(json.loads(notebook("1")) | {"metadata": {"kernelspec": {"language": "R"}}}))
    assert "Choose one with --kernel" in common.refused("submit", "r.ipynb")
