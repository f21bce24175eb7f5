"""Every Python example in the docs runs, with the examples before it on its page."""

import ast
import importlib
import inspect
import re
import sys

import anyio
import pytest

from acp_session.cli.config_file import ConfigFile
from acp_session.client import lifetime
from acp_session.turns import machine
from tests.support.harness import ROOT
from tests.support.scenarios import RELEASES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED_EXAMPLES = sorted(RELEASES.glob("*/docs/*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES + RELEASED_EXAMPLES if blocks(page, "python")],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "review", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        if file := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / file[1]).write_text(block)
            importlib.invalidate_caches()
        known = set(names)
        result = eval(compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(result):
            anyio.run(lambda result=result: result)
        for name in [name for name in names if name.startswith("test_") and name not in known]:
            for recording in ("1", ""):
                monkeypatch.setenv("ACP_SESSION_RECORD", recording)
                folders = [tmp_path / recording for _ in inspect.signature(names[name]).parameters]
                anyio.run(names[name], *folders)
        printed = capsys.readouterr().out
        for promised in re.findall(r"print\(.*\)  # (.*)", block):
            assert promised in printed


def test_the_toml_examples_load(tmp_path):
    examples = [block for page in PAGES + RELEASED_EXAMPLES for block in blocks(page, "toml")]
    assert examples
    for example in examples:
        (tmp_path / "example.toml").write_text(example)
        assert ConfigFile.load(tmp_path / "example.toml").configurations


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_state_diagrams_are_the_transition_tables():
    turn, session = (
        [line.strip() for line in block.splitlines()[1:]]
        for block in blocks(ROOT / "docs/architecture.md", "mermaid")
    )
    phases, stages = lifetime.TRANSITIONS.items(), machine.TRANSITIONS.items()
    assert session == [f"{phase.name} --> {to.name}" for phase, moves in phases for to in moves]
    assert turn == [
        f"{stage.name} --> {to.name}: {event}"
        for stage, moves in stages
        for event, to in moves.items()
    ]


def test_the_architecture_page_lists_each_file_of_the_client():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page[page.index("| File | Job |") : page.index("A session's phases")]
    listed = re.findall(r"`(\w+\.py)`", table)
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("acp_session/client/[a-z]*.py"))
