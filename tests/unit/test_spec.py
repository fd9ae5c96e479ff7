import pytest

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.model.spec import Spec, merge
from jupyter_deque.model.template import generate_templates


def test_all_bad_fields_are_reported_together():
    with pytest.raises(Invalid) as refusal:
        Spec.parse({"gpus": 1, "cpu": 1, "resources": {"gpu": 1, "cpus": "many"}, "time_limit": "0s"})
    assert refusal.value.details["fields"] == {
        "resources.cpus": '"many" is not a number of CPUs above 0. Write it like 2, 0.5 or 500m.',
        "resources.gpu": 'there is no such field. Did you mean "gpus"?',
        "time_limit": "this must be more than 0.",
        "gpus": 'there is no such field. Did you mean "resources.gpus"?',
        "cpu": 'there is no such field. Did you mean "resources.cpus"?',
    }


def test_a_shown_spec_can_be_submitted_again():
    spec = Spec.parse({"command": ["a", 1], "resources": {"memory": "1.5 gb"}, "time_limit": "1:30:00"})
    assert Spec.parse(spec.model_dump(mode="json")).model_dump() == spec.model_dump()


def test_maps_merge_and_lists_replace():
    weak = {"resources": {"gpus": 1, "cpus": 2}, "args": ["a"], "parameters": {"p": {"x": 1}, "q": 1}}
    strong = {"resources": {"gpus": 2}, "args": ["b"], "parameters": {"p": {"y": 2}}}
    assert merge(weak, strong) == {
        "resources": {"gpus": 2, "cpus": 2},
        "args": ["b"],
        "parameters": {"p": {"y": 2}, "q": 1},
    }


def test_a_file_replaces_a_command_and_its_arguments():
    assert merge({"command": "a", "args": ["1"]}, {"file": "b.py"}) == {"file": "b.py"}


@pytest.mark.parametrize(
    ("words", "model", "matches"),
    [("a100", "NVIDIA A100-SXM4-40GB", True), ("a10", "NVIDIA A100", False), ("l4", "NVIDIA L40S", False),
     ("rtx4090", "NVIDIA GeForce RTX 4090", True), ("a100", None, False)],
)  # fmt: skip
def test_a_model_matches_by_whole_words(words, model, matches):
    assert Gpu(id="0", index="0", model=model).is_model(words) is matches


@pytest.mark.parametrize(("cpus", "gpus", "names"), [(0.5, 0, []), (2, 3, [1, 2, 3]), (64, 8, [1, 2, 4, 8])])
def test_generated_templates_can_fill_every_gpu(cpus, gpus, names):
    node = Node(name="n", cpus=cpus, memory_bytes=1, gpus=[Gpu(id=str(i), index=str(i)) for i in range(gpus)])
    sizes = {template.name: template.spec["resources"] for template in generate_templates([node])}
    assert [name for name in sizes if name.startswith("gpu")] == [f"gpu-{n}" for n in names]
    assert all(size["cpus"] * max(gpus // (size["gpus"] or 99), 1) <= cpus for size in sizes.values())
    assert "cpu-small" in sizes
