import io

from jupyter_deque.payload import variables


def test_a_chain_of_shared_objects_comes_back_shared():
    links = [[number] for number in range(6)]
    namespace = {f"v{number}": links[number : number + 2] for number in range(5)}
    packing = variables.Packing(namespace, to_cpu=False)
    packing.add(namespace)
    file, loaded = io.BytesIO(), {}
    packing.write(file)
    file.seek(0)
    variables.load(file, variables.read_head(file), loaded)
    assert [loaded[f"v{number}"][1] is loaded[f"v{number + 1}"][0] for number in range(4)] == [True] * 4
