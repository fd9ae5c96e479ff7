import os
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy
import pytest

from jupyter_deque.payload import environment, pieces, saves, variables
from jupyter_deque.payload.kernel_state import KernelState
from jupyter_deque.payload.module_changes import ModuleChanges
from jupyter_deque.payload.pieces import PIECE_BYTES
from jupyter_deque.payload.watch import Abandoned, Watch


def packed(namespace, **options):
    packing = variables.Packing(namespace, to_cpu=False, **options)
    packing.add(list(namespace))
    return packing


def moved(namespace, folder):
    pieces = saves.pieces_in(str(folder))
    return saves.load(saves.pack(packed(namespace), pieces), pieces.fetch)


def test_a_chain_of_shared_objects_comes_back_shared(tmp_path):
    links = [[number] for number in range(6)]
    loaded = moved({f"v{number}": links[number : number + 2] for number in range(5)}, tmp_path).values
    assert [loaded[f"v{number}"][1] is loaded[f"v{number + 1}"][0] for number in range(4)] == [True] * 4


def test_a_fingerprint_changes_with_its_variable_alone(tmp_path):
    namespace = {"large": numpy.arange(3e6), "small": {"a": numpy.ones(3)}}

    def fingerprints(namespace):
        return [packed(namespace).fingerprint(name) for name in ("large", "small")]

    before = fingerprints(namespace)
    assert before == fingerprints(namespace) == fingerprints(moved(namespace, tmp_path).values)
    namespace["large"][-1] = 0
    after = fingerprints(namespace)
    assert (after[0] == before[0], after[1] == before[1]) == (False, True)


class Brittle:
    def __reduce__(self):
        return int, ("no number",)


def test_one_that_cannot_load_costs_neither_another_frame_nor_what_it_holds(tmp_path):
    pandas = pytest.importorskip("pandas")
    frames = {name: pandas.DataFrame({"a": [1], "b": [value]}) for name, value in (("good", "x"), ("bad", Brittle()))}
    model = [1.0]
    namespace = frames | {"trainer": [model, Brittle()], "model": model}
    assert sorted(packed(namespace).groups()) == [["bad"], ["good"], ["model", "trainer"]]
    values, skipped = moved(namespace, tmp_path)
    assert (sorted(values), sorted(skipped)) == (["good", "model"], ["bad", "trainer"])


@pytest.fixture
def state(monkeypatch):
    monkeypatch.setattr(ModuleChanges, "start", lambda _: None)  # the tests' own modules are no notebook's
    monkeypatch.setattr("jupyter_deque.payload.kernel_state.modules", ModuleChanges())
    shell = SimpleNamespace(user_ns={}, user_ns_hidden={}, execution_count=2)
    shell.extension_manager = SimpleNamespace(loaded=set())
    return KernelState(shell), shell.user_ns


def save(kernel, folder, **options):
    return kernel.save(str(folder), settings=({}, {}), **options)


def test_only_new_pieces_are_written_in_little_memory_and_old_ones_go(state, tmp_path):
    kernel, namespace = state
    namespace["large"] = numpy.arange(PIECE_BYTES)  # eight pieces

    def files():
        return {(path.name, path.stat().st_mtime_ns) for path in (tmp_path / saves.PIECES).iterdir()}

    tracemalloc.start()
    try:
        save(kernel, tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 2 * PIECE_BYTES
    finally:
        tracemalloc.stop()
    before = files()
    namespace["large"][0] = -1
    save(kernel, tmp_path)
    assert (len(files()), len(files() - before)) == (8, 1)

    (tmp_path / saves.PIECES / min(files())[0]).write_bytes(b"other")
    assert kernel.restore(str(tmp_path)).skipped == {"large": "a part of what was saved is damaged"}


def test_a_bad_save_never_replaces_a_good_one(state, tmp_path, monkeypatch):
    kernel, namespace = state
    namespace.update(large=numpy.zeros(2**18), small=1)
    assert save(kernel, tmp_path).is_whole
    namespace.update(large=numpy.ones(2**18), small=2)
    with pytest.raises(Abandoned):
        save(kernel, tmp_path, watch=Watch(is_wanted=lambda: False))
    assert not save(kernel, tmp_path, watch=Watch(seconds=0), only_whole=True).is_whole
    assert (kernel.restore(str(tmp_path)).skipped, namespace["small"]) == ({}, 1)

    namespace.update(large=numpy.ones(2**18), small=3)
    monkeypatch.setattr(pieces, "SPARE_BYTES", 2**70)
    for _ in range(2):
        assert save(kernel, tmp_path).skipped == {"large": "the disk is full"}
    skipped = kernel.restore(str(tmp_path)).skipped
    assert skipped == {"the latest large": "the disk is full, so it is as it was after cell 1"}
    assert (namespace["small"], namespace["large"].any()) == (3, False)


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("TOKENIZERS_PARALLELISM", "false", True),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__, True),
        ("WANDB_API_KEY", "abc", False),
        ("GITHUB_PAT", "abc", False),
        ("DATABASE", "postgres://ada:word@host/a", False),
        ("HEADER", "Bearer from-the-job", False),
        ("DEQUE_OUTPUT", "/a", False),
        ("CUDA_VISIBLE_DEVICES", "7", False),
    ],
)
def test_neither_secrets_nor_deques_own_variables_are_saved(monkeypatch, name, value, is_kept):
    monkeypatch.setenv("DEQUE_TOKEN", "from-the-job")
    first = dict(os.environ)
    monkeypatch.setenv(name, value)
    changes, left_out = environment.changes_since(first)
    assert (changes, list(left_out)) == (({name: [value]}, []) if is_kept else ({}, [f"${name}"]))


GPUS_MOVE = """
import os
from jupyter_deque.payload import environment, own_gpus
own_gpus.prepare()
own_gpus.follow()
first = dict(os.environ)
with open(os.path.join(os.environ["DEQUE_SOCKETS"], own_gpus.FILE), "r+b") as file:
    file.write(own_gpus.entry_for("1"))
print(os.environ["CUDA_VISIBLE_DEVICES"], *environment.changes_since(first)[1])
os.environ["CUDA_VISIBLE_DEVICES"] = "5"
print(*environment.changes_since(first)[1])
"""


def test_gpus_that_have_moved_are_not_named_as_the_users_change(tmp_path):
    variables = os.environ | {"DEQUE_SOCKETS": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
    said = subprocess.check_output([sys.executable, "-c", GPUS_MOVE], env=variables, text=True)
    assert said == "1\n$CUDA_VISIBLE_DEVICES\n"
