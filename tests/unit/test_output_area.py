"""Streams in an executed notebook."""

import json

import pytest

from jupyter_deque.payload.output_area import CUT, MAX_STREAM_CHARS, OutputArea
from jupyter_deque.payload.widgets import Widgets


def stream(text, name="stdout"):
    return {"output_type": "stream", "name": name, "text": text}


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        ("10%\r20%\r100%\n", "100%\n"),
        ("kept\nlonger\rab", "kept\nabnger"),
        ("one\r\ntwo\r\n", "one\ntwo\n"),
        ("done\r", "done"),
        ("abc\b\bd", "ad"),
        ("a\n\b\bb", "a\nb"),
        ("1/9\b\b\b\r2/9", "2/9"),
    ],
)
def test_a_redrawn_line_is_kept_as_it_was_last_shown_however_it_arrives(sent, shown):
    for pieces in ([sent], list(sent)):
        area = OutputArea([], redraws=True)
        for piece in pieces:
            area.add(stream(piece))
        assert area.outputs == [stream(shown)]


def test_many_small_streams_are_capped_and_other_outputs_stay():
    area, plot = OutputArea([], redraws=True), {"output_type": "display_data", "data": {}, "metadata": {}}
    area.add(plot)
    for number in range(40_000):
        area.add(stream(f"{number}\n", ("stdout", "stderr")[number % 2]))
    assert len(json.dumps(area.outputs)) < MAX_STREAM_CHARS
    assert (area.outputs[0], area.outputs[-1]["text"]) == (plot, "39999\n")
    assert [index for index, output in enumerate(area.outputs) if CUT in output.get("text", "")] == [1]


def test_redraws_in_a_widget_push_out_no_real_output():
    area = OutputArea([stream("real\n")], redraws=False)
    for number in range(2000):
        area.add(stream(f"\r{number:1000}"))
    assert area.outputs == [stream(f"real\n{1999:1000}")]


def test_an_output_widget_goes_on_from_what_the_kernel_put_in_it():
    widgets = Widgets()
    widgets.take("w", {"state": {"_model_module": "@jupyter-widgets/output", "_model_name": "OutputModel"}}, [])
    state = widgets.take("w", {"state": {"outputs": [stream("appended\n")], "msg_id": "cell"}}, [])
    assert widgets.catch("another cell") is None
    widgets.catch("cell").add(stream("caught\n"))
    assert state["outputs"] == [stream("appended\ncaught\n")]
