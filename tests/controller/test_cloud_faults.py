"""No machine is left or doubled, whatever the provider does and whenever the controller dies."""

import os

import pytest

from jupyter_deque.controller.fleet.provisioners.cloud.provisioner import Cloud
from tests.controller.cloud import World, run_seed
from tests.controller.fakes import node

SEEDS = int(os.environ.get("CLOUD_SEEDS", "80"))


@pytest.fixture
def world(monkeypatch, make_bench):
    return World(monkeypatch, make_bench, node("head", gpus=0))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_machine_is_left_or_doubled(world, seed, caplog):
    run_seed(world, seed, is_harsh=seed % 2)
    assert "This is a bug" not in caplog.text


async def _spare_strays(self, strays):
    pass


@pytest.mark.parametrize(
    ("target", "broken", "is_harsh", "said"),
    [
        pytest.param(f"{Cloud.__module__}.Cloud._end_strays", _spare_strays, True, "was left", id="strays are spared"),
        pytest.param(f"{Cloud.__module__}.SETTLE_S", 0, False, "was forgotten|lost its", id="launches are not settled"),
    ],
)
def test_those_runs_find_a_broken_reconciler(monkeypatch, make_bench, target, broken, is_harsh, said):
    def run():
        for seed in range(30):
            run_seed(World(monkeypatch, make_bench, node("head", gpus=0)), seed, is_harsh=is_harsh)

    monkeypatch.setattr(target, broken)
    with pytest.raises(AssertionError, match=said):
        run()
