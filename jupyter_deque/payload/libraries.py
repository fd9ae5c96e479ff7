"""What libraries keep for themselves, outside any variable: random state and settings.

Each is read only if its library is in use, and comes as plain data that its `write` takes.
"""

from __future__ import annotations

import json
import linecache
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

from . import plots
from .variables import in_words

TORCH = "the settings of torch"
POLARS = "the settings of Polars"
LOGGING = "the settings of logging"
WARNINGS = "the warning filters"
LEVEL_OF = "the level of "
_CUDNN = ("benchmark", "deterministic", "enabled")
_DECIMAL = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_CONFIG = re.compile(r"""(?:run_line_magic\('config', ['"]|^(?=InteractiveShell\.))(\w+)\.(\w+) *=""", re.MULTILINE)
_configured: set[tuple[str, str]] = set()
_threads: dict[int, int] = vars(sys).setdefault("_deque_torch_threads", {})  # a kernel may load this file twice
"""The number of threads that torch was given here, and the number that was asked for."""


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


def _under(prefix: str, options: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in options.items() if key.startswith(prefix)}


def _default_device(torch: Any) -> str | None:
    """`get_default_device` would start CUDA."""
    context = getattr(getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None), "device_context", None)
    return str(context.device) if context else None


def _read_torch(torch: Any) -> Any:
    return {
        "dtype": torch.get_default_dtype(),
        "device": _default_device(torch),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "warn_only": torch.is_deterministic_algorithms_warn_only_enabled(),
        "precision": torch.get_float32_matmul_precision(),
        **{f"cudnn.{name}": getattr(torch.backends.cudnn, name) for name in _CUDNN},
        **{f"printing.{name}": value for name, value in vars(torch._tensor_str.PRINT_OPTS).items()},
    }


def _write_torch(torch: Any, saved: dict[str, Any]) -> None:
    now = _read_torch(torch)
    torch.set_default_dtype(saved["dtype"])
    if (saved["deterministic"], saved["warn_only"]) != (now["deterministic"], now["warn_only"]):
        torch.use_deterministic_algorithms(saved["deterministic"], warn_only=saved["warn_only"])
    if saved["precision"] != now["precision"]:
        torch.set_float32_matmul_precision(saved["precision"])
    for name, value in _under("cudnn.", saved).items():
        setattr(torch.backends.cudnn, name, value)
    torch.set_printoptions(**_under("printing.", saved))
    if saved["device"] != now["device"]:
        device = torch.device(saved["device"] or "cpu")
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            raise LookupError(f"there is no {device} here, to be the default device")
        torch.set_default_device(saved["device"])


def users_code() -> list[str]:
    """The cells so far, or the script."""
    main = vars(sys.modules["__main__"])
    return list(main.get("_ih") or ["".join(linecache.getlines(main.get("__file__") or ""))])


def _read_threads(torch: Any) -> Any:
    """Only if the user has set it, since the default is the machine's."""
    cells = (code for code in users_code() if "set_num_threads" in code)
    if _threads or any(re.search(r"(?m)^[^#\n]*\bset_num_threads\(", code) for code in cells):
        return {"count": _threads.get(count := torch.get_num_threads(), count)}
    return None


def _write_threads(torch: Any, saved: dict[str, int]) -> None:
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    torch.set_num_threads(count := min(saved["count"], cpus))
    _threads.clear()
    _threads[count] = saved["count"]


def _read_progress(pandas: Any) -> Any:
    """What `tqdm.pandas()` was called with."""
    method = vars(pandas.DataFrame).get("progress_apply")
    if not method or not method.__module__.startswith("tqdm."):
        return None
    held = dict(zip(method.__code__.co_freevars, method.__closure__))  # noqa: B905
    return {"call": (held["cls"].cell_contents, held["tqdm_kwargs"].cell_contents)}


def slow_imports() -> list[str]:
    """What writing the present settings imports. A worker does that once, and not for each cell."""
    is_needed = "torch._inductor.config" in sys.modules and sys.modules["torch"].are_deterministic_algorithms_enabled()
    return ["torch._inductor.config"] if is_needed else []


def _read_numpy(numpy: Any) -> Any:
    printing = {f"printing.{name}": value for name, value in numpy.get_printoptions().items()}
    return printing | {f"errors.{name}": value for name, value in numpy.geterr().items()}


def _write_numpy(numpy: Any, saved: dict[str, Any]) -> None:
    known = numpy.get_printoptions()  # another version may have more
    numpy.set_printoptions(**{name: value for name, value in _under("printing.", saved).items() if name in known})
    numpy.seterr(**_under("errors.", saved))


def _read_polars(polars: Any) -> Any:
    parts = json.loads(polars.Config.save())
    return {f"{part} {name}": value for part, options in parts.items() for name, value in options.items()}


def _write_polars(polars: Any, saved: dict[str, Any]) -> None:
    polars.Config.load(json.dumps({part: _under(f"{part} ", saved) for part in ("environment", "direct")}))


def _read_decimal(decimal: Any) -> Any:
    context = decimal.getcontext()
    return {name: getattr(context, name) for name in _DECIMAL} | {"traps": dict(context.traps)}


def _read_pandas(pandas: Any) -> Any:
    config = pandas._config.config
    options = {
        key: option for key, option in config._registered_options.items() if key not in config._deprecated_options
    }
    values = {key: pandas.get_option(key) for key in options}
    return {key: value for key, value in values.items() if value != options[key].defval} or None


def _write_pandas(pandas: Any, options: dict[str, Any]) -> None:
    for key in (_read_pandas(pandas) or {}).keys() - options.keys():
        pandas.reset_option(key)
    for key, value in options.items():
        pandas.set_option(key, value)


def _read_matplotlib(matplotlib: Any) -> Any:
    now, at_first = dict.items(matplotlib.rcParams), matplotlib.rcParamsOrig
    own = ("backend", "interactive")  # these follow from the kernel
    return {key: value for key, value in now if key not in own and value != dict.get(at_first, key)} or None


def _write_matplotlib(matplotlib: Any, changed: dict[str, Any]) -> None:
    import_module("matplotlib.figure")
    plots.let_figures_draw()  # first, since the inline backend may bring settings of its own
    reset = (_read_matplotlib(matplotlib) or {}).keys() - changed.keys()
    matplotlib.rcParams.update({key: matplotlib.rcParamsOrig[key] for key in reset} | changed)


def _read_logging(_: Any) -> Any:
    """What `basicConfig` sets, and each logger's level."""
    loggers = list(logging.root.manager.loggerDict.items())
    levels = {name: logger.level for name, logger in loggers if isinstance(logger, logging.Logger) and logger.level}
    root = {"level": logging.root.level, "handlers": list(logging.root.handlers)}
    root["disable"] = logging.root.manager.disable
    return root | {LEVEL_OF + name: level for name, level in levels.items()}


def _write_logging(_: Any, saved: dict[str, Any]) -> None:
    logging.root.setLevel(saved["level"])
    logging.disable(saved.get("disable", logging.NOTSET))
    logging.root.handlers = saved["handlers"]
    reset = dict.fromkeys(_under(LEVEL_OF, _read_logging(logging)), logging.NOTSET)
    for name, level in (reset | _under(LEVEL_OF, saved)).items():
        if logging.getLogger(name).level != level:
            logging.getLogger(name).setLevel(level)


class _Namesake(type):
    """Of a category of warnings that stands for one whose module is not loaded."""

    def __subclasscheck__(cls, other: type) -> bool:
        return any((base.__module__, base.__qualname__) == (cls.__module__, cls.__qualname__) for base in other.__mro__)


def _read_warnings(_: Any) -> Any:
    """In their order. A category goes by name, so that loading it imports nothing."""
    filters = [
        (action, message, f"{kind.__module__}:{kind.__qualname__}", module, line)
        for action, message, kind, module, line in warnings.filters
        if isinstance(kind, type)
    ]
    return {repr([getattr(part, "pattern", part) for part in entry]): entry for entry in filters}


def _write_warnings(_: Any, saved: dict[str, Any]) -> None:
    filters: Any = warnings.filters
    warnings.resetwarnings()
    for action, message, category, module, line in saved.values():
        home, _, name = category.partition(":")
        kind = getattr(sys.modules.get(home), name, None) or _Namesake(name, (Warning,), {"__module__": home})
        filters.append((action, message, kind, module, line))


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython()


def _plain_formatter() -> Any:
    return _shell().display_formatter.formatters["text/plain"]


def _read_precision(_: Any) -> Any:
    return {"precision": _plain_formatter().float_precision} if _shell() else None


def _write_precision(_: Any, saved: dict[str, str]) -> None:
    _plain_formatter().float_precision = saved["precision"]


def _read_aliases(_: Any) -> Any:
    """But for IPython's own, which it changes to suit its colours."""
    if not _shell():
        return None
    manager = _shell().alias_manager
    own = {(name, text) for name, line in manager.default_aliases for text in (line, line.replace(" --color", ""))}
    return {name: line for name, line in manager.aliases if (name, line) not in own} or None


def _write_aliases(_: Any, saved: dict[str, str]) -> None:
    manager = _shell().alias_manager
    for name in (_read_aliases(None) or {}).keys() - saved.keys():
        manager.undefine_alias(name)
    for name, line in saved.items():
        manager.define_alias(name, line)


def _read_removed_aliases(_: Any) -> Any:
    manager = _shell() and _shell().alias_manager
    return manager and (sorted(dict(manager.default_aliases).keys() - dict(manager.aliases).keys()) or None)


def _write_removed_aliases(_: Any, names: list[str]) -> None:
    for name in dict(_shell().alias_manager.aliases).keys() & names:
        _shell().alias_manager.undefine_alias(name)


def _read_errors(_: Any) -> Any:
    return _shell() and {"mode": _shell().InteractiveTB.mode, "pdb": _shell().call_pdb}


def _write_errors(_: Any, saved: dict[str, Any]) -> None:
    _shell().InteractiveTB.set_mode(saved["mode"])
    _shell().call_pdb = saved["pdb"]


def _configurables(name: str) -> list[Any]:
    return [one for one in _shell().configurables if name in [base.__name__ for base in type(one).__mro__]]


def _read_config(_: Any) -> Any:
    """The present value of each option that a cell has set with `%config`, or on `InteractiveShell`."""
    for cell in _shell().history_manager.input_hist_parsed if _shell() else ():
        _configured.update(_CONFIG.findall(cell))
    options = [(name, trait, one) for name, trait in sorted(_configured) for one in _configurables(name)]
    return {(name, trait): getattr(one, trait) for name, trait, one in options if one.has_trait(trait)} or None


def _write_config(_: Any, saved: dict[tuple[str, str], Any]) -> None:
    _configured.update(saved)
    for (name, trait), value in saved.items():
        _shell().config[name][trait] = value  # for an object that is made later
        for one in _configurables(name):
            setattr(one, trait, value)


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
OPTIONS = {
    "%precision": Setting("IPython", _read_precision, _write_precision),  # first, since it sets NumPy's too
    "the aliases": Setting("IPython", _read_aliases, _write_aliases),
    "the settings of NumPy": Setting("numpy", _read_numpy, _write_numpy),
    "the settings of pandas": Setting("pandas", _read_pandas, _write_pandas),
    "tqdm.pandas()": Setting("pandas", _read_progress, lambda _, own: own["call"][0].pandas(**own["call"][1])),
    "the settings of matplotlib": Setting("matplotlib", _read_matplotlib, _write_matplotlib),
    "the format of plots": Setting("matplotlib_inline.backend_inline", _read_inline_plots, _write_inline_plots),
    POLARS: Setting("polars", _read_polars, _write_polars),
    "the settings of scikit-learn": Setting("sklearn", lambda m: m.get_config(), lambda m, own: m.set_config(**own)),
    TORCH: Setting("torch", _read_torch, _write_torch),
    "torch's threads": Setting("torch", _read_threads, _write_threads),
    "torch's gradient mode": Setting(
        "torch", lambda m: {"on": m.is_grad_enabled()}, lambda m, own: m.set_grad_enabled(own["on"])
    ),
    "the decimal context": Setting("decimal", _read_decimal, lambda m, own: m.setcontext(m.Context(**own))),
    "the recursion limit": Setting(
        "sys", lambda m: {"limit": m.getrecursionlimit()}, lambda m, own: m.setrecursionlimit(own["limit"])
    ),
    LOGGING: Setting("logging", _read_logging, _write_logging),
    WARNINGS: Setting("warnings", _read_warnings, _write_warnings),
}
"""Each is a dict of options, so that a `%%deque` cell can change one and its notebook another."""
SETTINGS = OPTIONS | {
    "the mode of %autoreload": Setting(
        "IPython.extensions.autoreload", _read_autoreload, lambda _, own: vars(_reloader()).update(own)
    ),
    "%unalias": Setting("IPython", _read_removed_aliases, _write_removed_aliases),
    "%config": Setting("IPython", _read_config, _write_config),
    "%xmode and %pdb": Setting("IPython", _read_errors, _write_errors),
    "the notebook's own magics": Setting("IPython", _read_magics, _write_magics),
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
