"""What a notebook may hold. Each kind has a cell that makes it, and an expression that uses it.

No two use one name. A kind with `named` cannot come back, so the notice must have that name.
"""

from typing import NamedTuple


class Kind(NamedTuple):
    cell: str
    use: str
    named: str = ""


PYTHON = {
    "seed of random": Kind("import random; random.seed(1); random.random()", "random.random()"),
    "environment": Kind(
        "import os; os.environ['MODE'] = 'fast'; del os.environ['UNWANTED']", "os.getenv('MODE'), os.getenv('UNWANTED')"
    ),
    "longer PATH": Kind("os.environ['PATH'] += ':/opt/mine'", "os.environ['PATH'].count(':/opt/mine')"),
    "secret in the environment": Kind(
        "os.environ['HF_TOKEN'] = 'hf_' + 'hidden' * 2", "os.getenv('HF_TOKEN')", "$HF_TOKEN"
    ),
    "working folder": Kind("os.makedirs('deeper'); os.chdir('deeper')", "os.path.basename(os.getcwd())"),
    "submodule": Kind("import xml.dom.minidom", "xml.dom.minidom.parseString('<a/>').toxml()"),
    "extension": Kind("%load_ext jupyter_deque", "bool(get_ipython().find_cell_magic('deque'))"),
    "autoreload": Kind(
        "%load_ext autoreload\n%autoreload 1",
        "get_ipython().magics_manager.registry['AutoreloadMagics']._reloader.enabled",
    ),
    "own magic": Kind(
        "from IPython.core.magic import register_line_magic\n"
        "@register_line_magic\ndef shout(line): return line.upper()",
        "get_ipython().run_line_magic('shout', 'a')",
    ),
    "alias": Kind("%alias greet echo hello", "get_ipython().alias_manager.retrieve_alias('greet')"),
    "precision": Kind("%precision %.3f", "get_ipython().display_formatter.format(1 / 3)"),
    "removed alias": Kind("%unalias rmdir", "get_ipython().alias_manager.is_alias('rmdir')"),
    "config": Kind(
        "%config PlainTextFormatter.max_width = 20",
        "get_ipython().display_formatter.formatters['text/plain'].max_width",
    ),
    "xmode": Kind("%xmode Minimal", "get_ipython().InteractiveTB.mode"),
    "logging": Kind(
        "import logging; logging.basicConfig(level='ERROR', force=True)",
        "logging.root.level, len(logging.root.handlers)",
    ),
    "warning filter": Kind(
        "import warnings; warnings.filterwarnings('error', 'mine')",
        "[f[0] for f in warnings.filters if f[1] and getattr(f[1], 'pattern', '') == 'mine']",
    ),
    "decimal context": Kind("import decimal; decimal.getcontext().prec = 5", "decimal.Decimal(1) / 3"),
    "closure": Kind("def counter(n=[0]):\n    n[0] += 1\n    return n[0]\ncounter()", "counter()"),
    "cached_property": Kind(
        "import functools\nclass Lazy:\n    @functools.cached_property\n    def value(self): return [7]\n"
        "lazy = Lazy(); lazy.value.append(8)",
        "lazy.value, Lazy().value",
    ),
    "singledispatch": Kind(
        "@functools.singledispatch\ndef kind(x): return 'any'\n@kind.register\ndef _(x: int): return 'int'",
        "kind(1), kind('a'), kind.register(str, len) and kind('abc')",
    ),
    "singledispatchmethod": Kind(
        "class Printer:\n    @functools.singledispatchmethod\n    def show(self, x): return 'any'\n"
        "    @show.register\n    def _(self, x: int): return 'int'",
        "Printer().show(1), Printer().show('a')",
    ),
    "source of a function": Kind("import inspect\ndef twice(x):\n    return 2 * x", "inspect.getsource(twice)"),
    "dataclass and enum": Kind(
        "import dataclasses, enum\nColour = enum.Enum('Colour', 'RED')\n@dataclasses.dataclass\nclass Dot:\n"
        "    colour: Colour\ndot = Dot(Colour.RED)",
        "dataclasses.replace(dot) == Dot(Colour.RED), dot.colour is Colour.RED",
    ),
    "class attribute": Kind(
        "known = []\nclass Entry:\n    all = known\nEntry.all.append(Entry())",
        "Entry.all is known, type(known[0]) is Entry",
    ),
    "weak reference": Kind("import weakref; target = Lazy(); weak = weakref.ref(target)", "weak() is target"),
    "lock": Kind("import threading; guarded = {'lock': threading.Lock()}", "guarded['lock'].acquire(False)"),
    "generator": Kind("squares = (n * n for n in range(9)); next(squares)", "next(squares)", "squares"),
    "open file": Kind("log = open('log', 'w')", "log.write('a')", "log"),
    "connection": Kind("import sqlite3; database = sqlite3.connect(':memory:')", "database.total_changes", "database"),
    "thread": Kind(
        "worker = threading.Timer(999, int); worker.daemon = True; worker.start()", "worker.is_alive()", "worker"
    ),
    "widget": Kind("import ipywidgets; slider = ipywidgets.IntSlider(3)", "slider.value", "slider"),
}
NUMPY = {
    "seed": Kind("import numpy as np; np.random.seed(2); np.random.randn()", "np.random.randn(2)"),
    "generator": Kind("rng = np.random.default_rng(3); rng.random()", "rng.random()"),
    "print options": Kind("np.set_printoptions(precision=2)", "np.array([1 / 3])"),
    "error handling": Kind("np.seterr(under='warn')", "np.geterr()"),
    "views": Kind(
        "grid = np.zeros((3, 4)); column = grid[::-1, 1]; flat = grid.reshape(-1)", "column.fill(5), grid, flat"
    ),
    "windows": Kind(
        "line = np.arange(5); windows = np.lib.stride_tricks.sliding_window_view(line, 2)",
        "line.fill(1), windows, windows.flags.writeable",
    ),
    "views of objects": Kind("things = np.array([1, 'a', None]); last = things[1:]", "last.fill(0), things"),
    "Fortran order": Kind("columns = np.asfortranarray(np.arange(6).reshape(2, 3))", "columns, columns.strides"),
    "records and dates": Kind(
        "records = np.array([(1, '2020-01-01')], 'i4,M8[D]'); days = records['f1']", "days.fill(0), records"
    ),
    "masked array": Kind("masked = np.ma.array([1, 2, 3], mask=[0, 1, 0])", "masked.sum()"),
    "memory map": Kind(
        "mapped = np.memmap('mapped', mode='w+', shape=4); half = mapped[2:]",
        "half.fill(9), open('mapped', 'rb').read(), half.fill(0)",
    ),
    "large array": Kind("large = np.arange(5_000_000)", "large.sum(), large[-1]"),
}
PANDAS = {
    "options": Kind("import pandas as pd; pd.set_option('display.max_rows', 4)", "pd.Series(range(9))"),
    "frame": Kind(
        "frame = pd.DataFrame({'a': [1, 2, 1], 'b': list('xyz'), 'c': pd.array([1, None, 3])})", "frame, frame.dtypes"
    ),
    "categories and zones": Kind(
        "dated = pd.Series(pd.Categorical(['a', 'b']), pd.date_range('2020', periods=2, tz='Asia/Tokyo'))",
        "dated, dated.index",
    ),
    "multi-index and attrs": Kind(
        "stacked = frame.set_index(['a', 'b']); stacked.attrs['unit'] = 'm'", "stacked.loc[1], stacked.attrs"
    ),
    "group-by": Kind("grouped = frame.groupby('a')", "grouped['c'].sum()"),
    "rolling window": Kind("rolling = frame['a'].rolling(2)", "rolling.mean()"),
    "copy-on-write": Kind(
        "with pd.option_context('mode.copy_on_write', True):\n"
        "    original = pd.DataFrame({'a': [1, 2]}); renamed = original.rename(columns=str.upper)\n"
        "def write():\n    with pd.option_context('mode.copy_on_write', True): renamed.iloc[0, 0] = 9",
        "write(), original, renamed",
    ),
    "frame over an array": Kind(
        "cells = np.zeros((2, 2)); over = pd.DataFrame(cells, copy=False)", "cells.fill(4), over"
    ),
    "styler": Kind("styled = frame.style.format({'a': '{:.1f}'})", "styled.to_string()"),
    "chunked reader": Kind(
        "frame.to_csv('a.csv'); chunks = pd.read_csv('a.csv', chunksize=1)", "next(chunks)", "chunks"
    ),
}
POLARS = {
    "settings": Kind("import polars as pl; pl.Config.set_tbl_rows(2)", "pl.Series(range(9))"),
    "frame": Kind("table = pl.DataFrame({'a': [1, 2, None], 'b': [[1], [], [2, 3]]})", "table.rows(), table.schema"),
    "large frame": Kind("long = pl.select(n=pl.int_range(3_000_000))", "long['n'].sum(), long.row(-1), long.shape"),
    "categories": Kind("labels = pl.Series(['b', 'a', 'b'], dtype=pl.Categorical)", "labels.to_list(), labels.dtype"),
    "lazy query": Kind("query = table.lazy().filter(pl.col('a') > 1)", "query.collect().rows()"),
    "expression": Kind("plus = pl.col('a').map_elements(lambda n: n + 1, pl.Int64)", "table.select(plus).rows()"),
    "SQL context": Kind("sql = pl.SQLContext(t=table)", "sql.tables()", "sql"),
}
SCIKIT_LEARN = {
    "settings": Kind("import sklearn; sklearn.set_config(working_memory=7)", "sklearn.get_config()"),
    "pipeline": Kind(
        "from sklearn import ensemble, linear_model, model_selection, neighbors, pipeline, preprocessing\n"
        "X = np.random.default_rng(0).random((20, 2)); y = (X[:, 0] > 0.5) * 1\n"
        "piped = pipeline.make_pipeline(preprocessing.FunctionTransformer(lambda x: x * 2), "
        "linear_model.LogisticRegression()).fit(X, y)",
        "piped.predict_proba(X).tolist()",
    ),
    "forest": Kind(
        "forest = ensemble.RandomForestClassifier(3, random_state=0).fit(X, y)", "forest.predict_proba(X).tolist()"
    ),
    "partial fit": Kind(
        "online = linear_model.SGDClassifier(random_state=0).partial_fit(X, y, [0, 1])",
        "online.partial_fit(X, y).coef_.tolist()",
    ),
    "search": Kind(
        "search = model_selection.GridSearchCV(linear_model.Ridge(), {'alpha': [1, 2]}, cv=2).fit(X, y)",
        "search.best_params_, search.predict(X).tolist()",
    ),
    "tree of neighbours": Kind("near = neighbors.KDTree(X)", "near.query(X[:2], 3)[1]"),
    "sparse matrix": Kind("hot = preprocessing.OneHotEncoder().fit_transform(y[:, None])", "hot.sum(0)"),
}
MATPLOTLIB = {
    "figure": Kind(
        "import matplotlib.pyplot as plt; fig, ax = plt.subplots(figsize=(1, 1)); (curve,) = ax.plot([1, 2])",
        "sorted(get_ipython().display_formatter.format(fig)[0])",
    ),
    "axes and lines": Kind(
        "ax.set_title('a')", "curve.set_ydata([3, 4]), fig.axes[0].lines[0].get_ydata(), ax.get_title()"
    ),
    "settings": Kind("plt.rcParams['lines.linewidth'] = 7", "plt.rcParams['lines.linewidth']"),
    "style": Kind("plt.style.use('ggplot')", "plt.rcParams['axes.facecolor'], plt.rcParams['axes.prop_cycle']"),
    "inline format": Kind(
        "%config InlineBackend.figure_formats = ['svg']",
        "'image/svg+xml' in get_ipython().display_formatter.format(fig)[0]",
    ),
    "image and colour bar": Kind(
        "picture = plt.figure(figsize=(1, 1)); image = plt.imshow(np.eye(2)); bar = picture.colorbar(image)",
        "image.set_clim(0, 5), bar.vmax",
    ),
}
TORCH = {
    "seed": Kind("import torch; torch.manual_seed(4); torch.rand(1)", "torch.rand(2).tolist(), torch.initial_seed()"),
    "generator": Kind("source = torch.Generator().manual_seed(5)", "torch.rand(2, generator=source).tolist()"),
    "settings": Kind(
        "torch.set_printoptions(precision=1); torch.backends.cudnn.benchmark = True",
        "torch.ones(1) / 3, torch.backends.cudnn.benchmark",
    ),
    "gradients": Kind(
        "net = torch.nn.Linear(2, 1); loss = net(torch.ones(2)).pow(2).sum(); loss.backward()",
        "net.weight.grad.tolist(), loss.item()",
    ),
    "optimizer and schedule": Kind(
        "adam = torch.optim.Adam(net.parameters()); decay = torch.optim.lr_scheduler.LambdaLR(adam, lambda n: 0.5**n)\n"
        "adam.step(); decay.step()",
        "adam.step(), decay.step(), net.weight.tolist(), decay.get_last_lr()",
    ),
    "views": Kind("whole = torch.zeros(2, 2); row = whole[1]", "row.add_(1), whole"),
    "memory shared with NumPy": Kind(
        "lender = np.zeros(3); borrower = torch.from_numpy(lender); seen = whole.numpy()",
        "borrower.add_(1), lender, whole.add_(1), seen",
    ),
    "L-BFGS": Kind(
        "point = torch.ones(1, requires_grad=True); lbfgs = torch.optim.LBFGS([point])",
        "lbfgs.step(lambda: lbfgs.zero_grad() or (point * point).sum().backward() or point.item() ** 2), point",
    ),
    "hooks": Kind(
        "calls = []; hooked = torch.nn.Linear(1, 1)\n"
        "handle = hooked.register_forward_hook(lambda *_: calls.append(1))\n"
        "hooked.bias.register_hook(lambda grad: grad * 3)",
        "hooked(torch.ones(1)).backward(), handle.remove(), hooked(torch.ones(1)).shape, calls, hooked.bias.grad",
    ),
    "sparse and bfloat16": Kind(
        "sparse = torch.eye(2).to_sparse(); short = torch.ones(2, dtype=torch.bfloat16)", "sparse.to_dense(), short"
    ),
    "data loader": Kind("loader = torch.utils.data.DataLoader(range(6), 3, shuffle=True)", "list(loader)"),
    "source for TorchScript": Kind(
        "class Double(torch.nn.Module):\n    def forward(self, x):\n        return x * 2",
        "torch.jit.script(Double())(torch.ones(1))",
    ),
    "scripted module": Kind("scripted = torch.jit.script(torch.nn.ReLU())", "scripted(torch.ones(1))", "scripted"),
    "graph before backward": Kind(
        "leaf = torch.ones(1, requires_grad=True); pending = (leaf * leaf).sum()",
        "pending.backward(), leaf.grad",
        "pending",
    ),
}
LIGHTNING = {
    "module": Kind(
        "import lightning\nclass Lit(lightning.LightningModule):\n    def __init__(self, rate):\n"
        "        super().__init__(); self.save_hyperparameters(); self.layer = torch.nn.Linear(1, 1)\n"
        "    def training_step(self, batch): return self.layer(batch).pow(2).sum()\n"
        "    def configure_optimizers(self): return torch.optim.Adam(self.parameters(), self.hparams.rate)\n"
        "lit = Lit(0.1)",
        "lit.hparams, lit.layer.weight.tolist()",
    ),
    "trainer": Kind(
        "fitter = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False, "
        "enable_model_summary=False)\n"
        "batches = torch.utils.data.DataLoader(torch.ones(2, 1)); fitter.fit(lit, batches)",
        "fitter.global_step, fitter.optimizers[0].state_dict()['state'], lit.trainer is fitter, "
        "setattr(fitter.fit_loop, 'max_epochs', 2), fitter.fit(lit, batches), "
        "fitter.global_step, lit.layer.bias.tolist()",
    ),
    "metric": Kind(
        "import torchmetrics; mean = torchmetrics.MeanMetric(); mean.update(2)", "mean.update(4), mean.compute()"
    ),
}
TRANSFORMERS = {
    "model": Kind(
        "import transformers\n"
        "config = transformers.GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1, n_positions=8)\n"
        "gpt = transformers.GPT2LMHeadModel(config)",
        "gpt.eval()(torch.tensor([[1, 2]])).logits.tolist(), gpt.lm_head.weight is gpt.transformer.wte.weight",
    ),
    "tokenizer": Kind(
        "import tokenizers\ntokenizer = transformers.PreTrainedTokenizerFast("
        "tokenizer_object=tokenizers.Tokenizer(tokenizers.models.WordLevel({'a': 0, '?': 1}, '?')))\n"
        "tokenizer.add_tokens('b')",
        "tokenizer('ab')['input_ids']",
    ),
    "trainer": Kind(
        "arguments = transformers.TrainingArguments('runs', max_steps=2, report_to=[], save_strategy='no', "
        "disable_tqdm=True, use_cpu=True, per_device_train_batch_size=3, gradient_accumulation_steps=2)\n"
        "rows = [{'input_ids': [1, 2, n], 'labels': [1, 2, n]} for n in range(8)]\n"
        "trainer = transformers.Trainer(gpt, arguments, train_dataset=rows); trainer.train()",
        "trainer.state.global_step, trainer.model is gpt, "
        "trainer.optimizer.state[gpt.lm_head.weight]['exp_avg'].tolist(), trainer.lr_scheduler.last_epoch",
    ),
    "training on": Kind(
        "", "trainer.train().training_loss, gpt.lm_head.weight.tolist(), trainer.evaluate(rows)['eval_loss']"
    ),
}
LIBRARIES = {
    "Python": PYTHON,
    "NumPy": NUMPY,
    "pandas": PANDAS,
    "Polars": POLARS,
    "scikit-learn": SCIKIT_LEARN,
    "matplotlib": MATPLOTLIB,
    "torch": TORCH,
    "Lightning": LIGHTNING,
    "transformers": TRANSFORMERS,
}
KINDS = {f"{library}: {name}": kind for library, kinds in LIBRARIES.items() for name, kind in kinds.items()}
