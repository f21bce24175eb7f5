import ast
import inspect
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter

import pytest

import acp_session
from acp_session import protocol, testing
from tests.support.harness import ROOT

PACKAGE = ROOT / "acp_session"
# Lowest first. Each imports only from the rows before its own.
LAYERS = [
    {"version", "kind_names"},
    {"values"},
    {"errors", "log"},
    {"protocol"},
    {"dialects"},
    {"negotiation", "turns"},
    {"waking"},
    {"transport", "store"},
    {"witness"},
    {"client"},
    {"testing"},
    {"cli", "api"},
    {"__init__", "__main__"},
]
RANK = {layer: rank for rank, row in enumerate(LAYERS) for layer in row}


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
                yield from (
                    (layer, ".".join([*prefix, alias.name]).split(".")) for alias in node.names
                )


def test_each_layer_imports_only_from_below():
    for layer, (package, *rest) in imports():
        if package == "acp_session" and rest[0] != layer:
            assert RANK[rest[0]] < RANK[layer], (layer, rest)
            assert (layer, rest[0]) not in [("transport", "negotiation"), ("store", "negotiation")]
        assert package not in ("click", "rich") or layer == "cli"
        assert package != "anyio" or RANK[layer] > RANK["negotiation"]


def test_the_exports_are_these():
    assert " ".join(acp_session.__all__) == (
        "RUNTIME_DEFAULT AcpSessionError Agent AgentError Change Choice Choices ConfigurationError "
        "Cost EffortOffer Engine Exact Extensions Kind Match McpServer ModelChoice ModelOffer "
        "ModelUse "
        "NegotiationError Offers Pin Policy PostgresStore Reply Role RuntimeConfig Session "
        "SessionRecord SessionStateError Setting Settings SqliteStore Starter Store StoreError "
        "Subagent SystemPrompt Timeouts ToolSummary Turn TurnError TurnRecord "
        "TurnSummary Usage Wanted "
        "allow_all allow_kinds choices_for connect match open_session read_offers refuse_all "
        "resolve"
    )
    assert (
        " ".join(testing.__all__)
        == "ReplayError StandIn Step StoreContract Transcript demo_offers replay"
    )


@pytest.mark.parametrize(
    "module", [acp_session, protocol, testing], ids=lambda module: module.__name__
)
def test_every_public_name_has_a_docstring_and_is_in_the_reference(module):
    reference = (ROOT / "docs/reference.md").read_text()
    for name in module.__all__:
        value = getattr(module, name)
        assert f"`{name}" in reference, name
        if inspect.isclass(value) or inspect.isfunction(value):
            assert value.__doc__, name
            for member, method in vars(value).items():
                if not member.startswith(("_", "test_")) and (
                    inspect.isfunction(method) or isinstance(method, property)
                ):
                    assert method.__doc__, f"{name}.{member}"


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from acp_session import open_session", "click rich jsonschema structlog psycopg trio"),
        ("import acp_session.cli.main", "pydantic anyio rich"),
    ],
)
def test_nothing_is_imported_before_it_is_needed(statement, unwanted):
    program = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(loaded).isdisjoint(unwanted.split())


@pytest.mark.parametrize("name", ["errors", "protocol", "testing"])
def test_a_public_module_is_an_attribute_the_first_time(name):
    program = f"import acp_session; print(acp_session.{name}.__name__)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == f"acp_session.{name}\n"


def test_every_package_that_we_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["postgres"]
    names = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in declared}
    imported = {package for _, (package, *_) in imports()}
    assert imported - sys.stdlib_module_names - {"acp_session"} == names


def test_no_module_imports_itself_by_way_of_others():
    """Imports under TYPE_CHECKING and inside functions count too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    graph[name].add(submodule if submodule in paths else node.module)
            elif isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
    assert set(TopologicalSorter(graph).static_order()) >= paths.keys()


def test_the_turns_core_loads_nothing_that_waits_reads_or_tells_the_time():
    program = "import sys, acp_session.turns.machine; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(loaded).isdisjoint({"anyio", "asyncio", "acp_session.client"})
    imported = {package for layer, (package, *_) in imports() if layer == "turns"}
    assert imported.isdisjoint({"time", "datetime", "os", "io", "pathlib"})


def test_only_dialects_name_a_vendor_below_the_command_line():
    for layer in ("protocol", "client", "turns", "transport", "witness"):
        for path in (PACKAGE / layer).glob("*.py"):
            assert not re.search("(?i)codex|claude|gemini|opencode", path.read_text()), path.name
