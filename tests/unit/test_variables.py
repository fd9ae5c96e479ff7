import numpy

from jupyter_deque.payload import saves, variables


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
