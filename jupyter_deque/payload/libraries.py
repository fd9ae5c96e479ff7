"""What libraries keep for themselves, outside any variable: random state and settings.

Each is read only if its library is in use, and comes as plain data that its `write` takes.
"""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

from . import plots
from .variables import in_words


class Setting(NamedTuple):
    module: str
    read: Callable[[Any], Any]
    """Gets the module. Returns None if there is nothing to keep."""
    write: Callable[[Any, Any], object]


def _read_cuda_seeds(torch: Any) -> Any:
    """Asking for them would start CUDA. Until it has started, they follow from the seed that was last given."""
    if torch.cuda.is_initialized():
        return [bytes(state.tolist()) for state in torch.cuda.get_rng_state_all()]
    return None


def _as_tensor(torch: Any, state: bytes) -> Any:
    return torch.tensor(list(state), dtype=torch.uint8, device="cpu")


def _write_cuda_seeds(torch: Any, states: list[bytes]) -> None:
    for device, state in enumerate(states[: torch.cuda.device_count()]):
        torch.cuda.init()  # or it would wait for CUDA's start, and a waiting seed is applied after it
        torch.cuda.set_rng_state(_as_tensor(torch, state), device)


def _write_torch_seed(torch: Any, state: bytes) -> None:
    seed = torch.initial_seed()
    torch.set_rng_state(_as_tensor(torch, state))
    if torch.initial_seed() != seed and not torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(torch.initial_seed())


def _read_torch(torch: Any) -> Any:
    return {
        "dtype": torch.get_default_dtype(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "warn_only": torch.is_deterministic_algorithms_warn_only_enabled(),
        "precision": torch.get_float32_matmul_precision(),
        "cudnn": {name: getattr(torch.backends.cudnn, name) for name in ("benchmark", "deterministic", "enabled")},
        "printing": dict(vars(torch._tensor_str.PRINT_OPTS)),
    }


def _write_torch(torch: Any, saved: dict[str, Any]) -> None:
    torch.set_default_dtype(saved["dtype"])
    if saved["deterministic"]:
        torch.use_deterministic_algorithms(True, warn_only=saved["warn_only"])
    if saved["precision"] != torch.get_float32_matmul_precision():
        torch.set_float32_matmul_precision(saved["precision"])
    for name, value in saved["cudnn"].items():
        setattr(torch.backends.cudnn, name, value)
    torch.set_printoptions(**saved["printing"])


def _write_numpy(numpy: Any, saved: Any) -> None:
    printing, errors = saved
    numpy.set_printoptions(**printing)
    numpy.seterr(**errors)


def _read_pandas(pandas: Any) -> Any:
    config = pandas._config.config
    options = {
        key: option for key, option in config._registered_options.items() if key not in config._deprecated_options
    }
    values = {key: pandas.get_option(key) for key in options}
    return {key: value for key, value in values.items() if value != options[key].defval} or None


def _write_pandas(pandas: Any, options: dict[str, Any]) -> None:
    for key, value in options.items():
        pandas.set_option(key, value)


def _read_matplotlib(matplotlib: Any) -> Any:
    now, at_first = dict.items(matplotlib.rcParams), matplotlib.rcParamsOrig
    own = ("backend", "interactive")  # these follow from the kernel
    return {key: value for key, value in now if key not in own and value != dict.get(at_first, key)} or None


def _write_matplotlib(matplotlib: Any, changed: dict[str, Any]) -> None:
    import_module("matplotlib.figure")
    plots.let_figures_draw()  # first, since the inline backend may bring settings of its own
    matplotlib.rcParams.update(changed)


def _read_logging(_: Any) -> Any:
    """What `basicConfig` sets, and each logger's level."""
    loggers = list(logging.root.manager.loggerDict.items())
    levels = {name: logger.level for name, logger in loggers if isinstance(logger, logging.Logger) and logger.level}
    return logging.root.level, list(logging.root.handlers), levels


def _write_logging(_: Any, saved: Any) -> None:
    level, handlers, levels = saved
    logging.root.setLevel(level)
    logging.root.handlers = handlers
    for name, own in levels.items():
        logging.getLogger(name).setLevel(own)


def _read_warnings(_: Any) -> Any:
    """A category goes by name, so that loading it imports nothing."""
    return [
        (action, message, (kind.__module__, kind.__qualname__), module, line)
        for action, message, kind, module, line in warnings.filters
        if isinstance(kind, type)
    ]


def _write_warnings(_: Any, saved: Any) -> None:
    for action, message, (home, name), module, line in reversed(saved):
        if kind := getattr(sys.modules.get(home), name, None):
            message, module = (getattr(pattern, "pattern", pattern) or "" for pattern in (message, module))
            warnings.filterwarnings(action, message, kind, module, line)


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython()


def _read_inline_plots(_: Any) -> Any:
    inline = sys.modules["matplotlib_inline.config"].InlineBackend.instance()
    return {name: getattr(inline, name) for name in ("figure_formats", "print_figure_kwargs", "close_figures")}


def _write_inline_plots(_: Any, saved: dict[str, Any]) -> None:
    inline = import_module("matplotlib_inline.config").InlineBackend.instance()
    for name, value in saved.items():
        setattr(inline, name, value)


def _reloader() -> Any:
    magics = _shell().magics_manager.registry.get("AutoreloadMagics")
    return magics and magics._reloader


def _read_autoreload(_: Any) -> Any:
    names = ("enabled", "check_all", "autoload_obj", "modules", "skip_modules")
    return (reloader := _reloader()) and {name: getattr(reloader, name) for name in names}


def _read_magics(_: Any) -> Any:
    """Those that cells have defined."""
    kinds = _shell().magics_manager.magics if _shell() else {}
    magics = [(magic, kind, name) for kind in kinds for name, magic in kinds[kind].items()]
    return [entry for entry in magics if getattr(entry[0], "__module__", "") == "__main__"] or None


def _write_magics(_: Any, magics: list[tuple[Any, str, str]]) -> None:
    for magic in magics:
        _shell().register_magic_function(*magic)


RANDOM = {
    "the random state of Python": Setting("random", lambda m: m.getstate(), lambda m, state: m.setstate(state)),
    "the random state of NumPy": Setting(
        "numpy.random", lambda m: m.get_state(legacy=False), lambda m, state: m.set_state(state)
    ),
    "the random state of torch": Setting("torch", lambda m: bytes(m.get_rng_state().tolist()), _write_torch_seed),
    "the random state of CUDA": Setting("torch", _read_cuda_seeds, _write_cuda_seeds),
}
SETTINGS = {
    "the settings of NumPy": Setting("numpy", lambda m: (m.get_printoptions(), m.geterr()), _write_numpy),
    "the settings of pandas": Setting("pandas", _read_pandas, _write_pandas),
    "the settings of matplotlib": Setting("matplotlib", _read_matplotlib, _write_matplotlib),
    "the format of plots": Setting("matplotlib_inline.backend_inline", _read_inline_plots, _write_inline_plots),
    "the settings of Polars": Setting("polars", lambda m: m.Config.save(), lambda m, own: m.Config.load(own)),
    "the settings of scikit-learn": Setting("sklearn", lambda m: m.get_config(), lambda m, own: m.set_config(**own)),
    "the settings of torch": Setting("torch", _read_torch, _write_torch),
    "torch's gradient mode": Setting("torch", lambda m: m.is_grad_enabled(), lambda m, on: m.set_grad_enabled(on)),
    "the decimal context": Setting("decimal", lambda m: m.getcontext().copy(), lambda m, own: m.setcontext(own)),
    "the recursion limit": Setting("sys", lambda m: m.getrecursionlimit(), lambda m, n: m.setrecursionlimit(n)),
    "the settings of logging": Setting("logging", _read_logging, _write_logging),
    "the mode of %autoreload": Setting(
        "IPython.extensions.autoreload", _read_autoreload, lambda _, own: vars(_reloader()).update(own)
    ),
    "the notebook's own magics": Setting("IPython", _read_magics, _write_magics),
    "the warning filters": Setting("warnings", _read_warnings, _write_warnings),
}
_ALL = SETTINGS | RANDOM


def read(names: Iterable[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and why some could not be read. Call it where cells run: several belong to a thread."""
    values, failed = {}, {}
    for name in names:
        if module := sys.modules.get(_ALL[name].module):
            try:
                if (value := _ALL[name].read(module)) is not None:
                    values[name] = value
            except Exception as error:  # another version of the library
                failed[name] = in_words(error)
    return values, failed


def write(values: dict[str, Any]) -> dict[str, str]:
    """Imports their libraries. Returns why some could not be set."""
    failed = {}
    for name, setting in _ALL.items():
        if name in values:
            try:
                setting.write(import_module(setting.module), values[name])
            except Exception as error:  # another version of the library, or none
                failed[name] = in_words(error)
    return failed
