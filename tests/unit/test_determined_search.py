"""An experiment's searcher and hyperparameters. The grids' values follow Determined's rules for them."""

import pytest

from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.spec import Spec

LR = "hyperparameters: {lr: {type: double, minval: 0, maxval: 1}}\n"


def read(text):
    spec, warnings = read_spec_file(Spec, text, "t.yaml")
    return spec.given(), [warning.split("Determined's ")[1].split()[0] for warning in warnings]


def test_an_adaptive_experiment():
    text = """
hyperparameters:
  global_batch_size: 64
  note: no
  layers: [8, 8]
  model:
    depth: {type: int, minval: 1, maxval: 3}
    head: {dropout: {type: double, minval: .2, maxval: .5}, width: {type: const, val: {a: 1.50}}}
  lr: {type: log, base: 10, minval: -5.0, maxval: -1}
  optimizer: {type: categorical, vals: [SGD, 1e-3, true, [1, 2]]}
searcher:
  name: adaptive_asha
  metric: accuracy
  smaller_is_better: false
  max_trials: 16
  time_metric: batches
  max_time: 937
  source_trial_id: 4
reproducibility: {experiment_seed: 7}
entrypoint: python3 train.py
"""
    assert read(text) == (
        {
            "command": "python3 train.py",
            "resources": {"gpus": 1},
            "parameters": {"global_batch_size": 64, "note": "no", "layers": [8, 8], "model.head.width": {"a": 1.5}},
            "parameters_variable": "DET_HPARAMS",
            "sweep": {
                "model.depth": "randint(1,3)",
                "model.head.dropout": "uniform(0.2,0.5)",
                "lr": "loguniform(1e-05,0.1)",
                "optimizer": ["SGD", 0.001, True, [1, 2]],
            },
            "samples": 16,
            "seed": 7,
            "max_running": 16,
            "metric": "accuracy",
            "goal": "max",
            "stop_early": "asha",
            "max_steps": 937,
            "step_metric": "batches",
            "asha_mode": "standard",
            "asha_divisor": 4,
            "asha_rungs": 3,
        },
        ["searcher.source_trial_id"],
    )


@pytest.mark.parametrize(
    ("declared", "values"),
    [
        ("{type: int, minval: 0, maxval: 2, count: 100}", [0, 1, 2]),
        ("{type: int, minval: 0, maxval: 5, count: 3}", [0, 3, 5]),
        ("{type: int, minval: -5, maxval: 0, count: 1}", [-3]),
        ("{type: double, minval: 0.1, maxval: 0.5, count: 3}", [0.1, 0.3, 0.5]),
        ("{type: log, base: 10, minval: -5, maxval: -3, count: 3}", [1e-5, 1e-4, 1e-3]),
        ("{type: log, base: 2, minval: 1, maxval: 3, count: 1}", [4]),
    ],
)
def test_a_grids_values(declared, values):
    spec, _ = read(f"searcher: {{name: grid, metric: m}}\nhyperparameters: {{x: {declared}}}")
    assert (spec["sweep"], "samples" in spec) == ({"x": values}, False)


@pytest.mark.parametrize(
    ("text", "fields", "warned"),
    [
        ("searcher: {name: single, metric: m}\nhyperparameters: {a: 1}", {"sweep": None, "goal": "min"}, []),
        (LR + "searcher: {name: single, max_length: {epochs: 2}}", {"samples": 1}, ["searcher.max_length"]),
        (
            LR + "searcher: {name: random, max_trials: 5, max_concurrent_trials: 0}",
            {"samples": 5, "max_running": None},
            [],
        ),
        ("searcher: {name: random, max_trials: 5}", {"samples": None}, ["searcher.max_trials"]),
        (
            LR + "searcher: {name: adaptive_asha, max_length: {epochs: 9}}",
            {"max_steps": 9, "step_metric": "epochs"},
            [],
        ),
        (LR + "searcher: {name: async_halving, num_rungs: 4, max_trials: 2}", {"asha_rungs": 4, "asha_mode": None}, []),
    ],
)
def test_searchers(text, fields, warned):
    spec, warnings = read(text)
    assert ({name: spec.get(name) for name in fields}, warnings) == (fields, warned)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("searcher: {name: pbt}", r"line 1: searcher\.name: .*adaptive_asha"),
        ("searcher: {name: random, max_trails: 3}", "max_trials"),
        ("searcher: random", "searcher: this must be a map"),
        (LR + "searcher: {name: grid}", r"line 1: hyperparameters\.lr: .*count"),
        (LR + "sweep: {a: [1]}", "line 2: sweep is given by Determined's hyperparameters too"),
        ("hyperparameters: {a: {type: float}}", '"float" is no type'),
        ("hyperparameters: {a: {type: int, minval: 3, maxval: 1}}", "minval is above"),
        ("hyperparameters: {a: {b: {type: int, minval: 1}}}", r"hyperparameters\.a\.b\.maxval"),
        ("hyperparameters: {a: {type: log, base: 10, minval: 1, maxval: 1000}}", "exponents"),
        ("hyperparameters: {a: {type: categorical, vals: []}}", "vals"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(Invalid, match=message):
        read(text)
