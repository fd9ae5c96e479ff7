"""The manual is true: its examples run, its links lead somewhere, and its reference is that of today's code."""

import ast
import importlib.util
import json
import re
import subprocess
from functools import cache
from urllib.parse import unquote

import pytest
import yaml

from jupyter_deque.cli.main import whole_parser
from jupyter_deque.cli.submitting import spec_of
from jupyter_deque.controller.settings import Controller
from jupyter_deque.formats.flow_file import read_flow_file
from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.template import TemplateFile
from jupyter_deque.node.configuration import load_settings
from scripts import reference
from scripts.reference import pins
from tests.manual.not_run import NOT_RUN, matches
from tests.manual.pages import PAGES, ROOT, Page, deque_calls
from tests.manual.reader import Reader
from tests.manual.scenes import SCENES, plain

pytestmark = pytest.mark.slow
reading = pytest.mark.xdist_group("reference")
OTHER_TOOLS_KEYS = {"scrape_configs", "filebeat.inputs"}
EXAMPLES = [example for page in PAGES.values() for example in page.examples]
parser, public_names = cache(whole_parser), cache(pins.current)


def to_run(page):
    return [e for e in page.examples if e.file or (e.kind in ("sh", "python") and not matches(e.text))]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if to_run(page)])
def test_a_reader_can_follow_the_page(idle, name):
    with Reader(idle) as reader:
        SCENES.get(name, plain)(reader)
        for example in to_run(PAGES[name]):
            reader.follow(example)


def check_command(line):
    assert subprocess.run(["bash", "-n", "-c", line]).returncode == 0, line
    for words in deque_calls(line):
        arguments = parser().parse_args(words)
        if words[0] in ("submit", "run", "rerun"):
            Spec.parse(spec_of(arguments))
    if module := re.search(r"python -m ((benchmarks|scripts|tests)[\w.]*)", line):
        assert importlib.util.find_spec(module[1]), line


def check_example(example, folder):
    match example.kind:
        case "sh":
            check_command(example.text)
        case "python":
            ast.parse(re.sub(r"(?m)^%.*", "", example.text))
        case "settings":
            (folder / "example.py").write_text(example.text)
            load_settings(Controller, folder, {"config": folder / "example.py"})
        case "yaml" if "steps" in yaml.safe_load(example.text):
            assert read_flow_file(example.text, "example.yaml").warnings == []
        case "yaml" if not OTHER_TOOLS_KEYS & yaml.safe_load(example.text).keys():
            assert read_spec_file(TemplateFile, example.text, "example.yaml")[1] == []
        case "json":
            json.loads(example.text)
        case other:
            assert other in ("yaml", "text"), f"Nothing checks a block of {other}."


@reading
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if page.examples])
def test_every_example_passes_its_real_reader(name, tmp_path):
    for example in PAGES[name].examples:
        check_example(example, tmp_path)


@reading
def test_every_reason_not_to_run_an_example_still_applies():
    assert NOT_RUN.keys() - {mark for example in EXAMPLES for mark in matches(example.text)} == set()


def unknown_names(page):
    """The commands, flags, settings and make targets that the page names, and that don't exist."""
    known, targets = public_names(), re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    for text in [*page.spans, *(example.text for example in page.examples if example.kind == "sh")]:
        if (target := re.match(r"make ([a-z-]+)", text)) and target[1] not in targets:
            yield text
    for span in page.spans:
        if (setting := re.match(r"c\.(Controller|Agent|DequePanel)\.([a-z_]+)", span)) and (
            f"settings {setting[1]}",
            setting[2],
        ) not in known:
            yield span
        if call := re.match(r"(?:sudo )?(deque [a-z][a-z-]*)((?: [a-z]+)*)(.*?)( -- .*)?$", span):
            command = f"command {call[1]}"
            for word in call[2].split():
                if any(owner.startswith(f"{command} ") for owner, _ in known):  # or else the word is an argument
                    command += f" {word}"
            flags = set(re.findall(r"(?<=[ \[])--?[a-z][a-z-]*", call[3])) - {"--help"}
            if not {(command, name) for name in ["", *flags]} <= known:
                yield span


@reading
def test_the_prose_names_only_what_exists():
    unknown = [f"{name}: {text}" for name, page in PAGES.items() for text in unknown_names(page)]
    assert not unknown, "\n".join(unknown)


def targets_of(page):
    """Each link within the repository: as written, its file and its anchor."""
    for link in page.links:
        if not re.match(r"https?:|mailto:", link):
            path, _, anchor = unquote(link).partition("#")
            yield link, (page.path.parent / path).resolve() if path else page.path, anchor


def broken_links(page):
    anchors = {other.path: other.anchors for other in PAGES.values()}
    return [
        link
        for link, file, anchor in targets_of(page)
        if not file.exists() or (anchor and anchor not in anchors.get(file, ()))
    ]


@reading
def test_links_and_their_anchors_resolve():
    broken = [f"{name}: {link}" for name, page in PAGES.items() for link in broken_links(page)]
    assert not broken, "\n".join(broken)


@reading
def test_the_index_leads_to_every_page():
    listed = {file for _, file, _ in targets_of(PAGES["docs/README.md"])}
    assert [name for name, page in PAGES.items() if page.path not in listed] == ["README.md", "docs/README.md"]


@reading
def test_the_reference_is_up_to_date():
    stored = {file.name: file.read_text(encoding="utf-8") for file in reference.FOLDER.iterdir()}
    stale = {name for name, _ in stored.items() ^ reference.pages().items()}
    assert not stale, f"docs/reference/ is stale in {', '.join(sorted(stale))}. Run `make reference`, and commit it."


@reading
def test_a_wrong_page_is_caught(tmp_path):
    wrong = ["deque lst", "deque node dran", "deque logs 7 --folow", "c.Controller.retension", "make tset"]
    page = Page(ROOT / "docs/wrong.md", f"`{'` `'.join(wrong)}` `deque list` [a](jobs.md#no) [b](no.md) [c](jobs.md)")
    assert (sorted(unknown_names(page)), broken_links(page)) == (sorted(wrong), ["jobs.md#no", "no.md"])
    for block, error in [
        ("sh\nsudo deque setup controller --admins x", SystemExit),
        ("sh\nid=$(deque submit --time 2 a.py)", Invalid),
        ("yaml\nresources: {gpu: 1}", Invalid),
        ("python\nc.Controller.retention = 'long'", Invalid),
    ]:
        with pytest.raises(error):
            check_example(Page(page.path, f"```{block}\n```").examples[0], tmp_path)


def test_a_command_or_a_job_that_fails_is_caught(deque):
    refused, failing = Page(ROOT / "docs/wrong.md", "    deque show 99\n    deque submit -- false").examples
    for example, said in [(refused, "no job 99"), (failing, "failed")]:
        with Reader(deque) as reader, pytest.raises(AssertionError, match=said):
            reader.follow(example)
