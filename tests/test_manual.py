"""What the reference pages say of the code is true of it."""

import ast
import importlib
import re
import tomllib
from pathlib import Path

import pytest

import ogive as og

ROOT = Path(__file__).parents[1]
PACKAGE = Path(og.__file__).parent


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["from-stata.md", "from-r.md"])
def test_every_equivalent_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, scope = page(name), {}
    exec(re.search(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)[1], scope)
    tables = re.findall(r"^\| \w+ \| Ogive \|\n((?:\|.*\n)+)", text, re.MULTILINE)
    cells = [row.split(" | ")[1] for table in tables for row in table.splitlines()]
    calls = [call.replace(r"\|", "|") for cell in cells for call in re.findall("`(.*?)`", cell)]
    assert len(calls) > 40
    for call in calls:
        exec(compile(call, f"{name}: {call}", "exec"), scope)


def stated_limits():
    """Each figure on the page is followed by a comment that names its constant."""
    return re.findall(r"([\d,]+)( million| billion)?<!-- ([\w.]+) -->", page("limits.md"))


def test_each_stated_limit_is_the_one_in_the_code():
    assert len(stated_limits()) == page("limits.md").count("<!-- ")
    for figure, unit, path in stated_limits():
        module, name = path.rsplit(".", 1)
        stated = int(figure.replace(",", "")) * {"": 1, " million": 10**6, " billion": 10**9}[unit]
        assert getattr(importlib.import_module(f"ogive.{module}"), name) == stated, path


def test_every_limit_that_refuses_input_is_stated():
    enforced = set()
    for file in PACKAGE.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        own = re.findall(r"^(_?(?:MAX|MOST)_\w+) =", source, re.MULTILINE)
        module = ".".join(file.relative_to(PACKAGE).with_suffix("").parts)
        for node in ast.walk(ast.parse(source)) if own else ():
            if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise):
                names = {part.id for part in ast.walk(node.test) if isinstance(part, ast.Name)}
                enforced |= {f"{module}.{name}" for name in names.intersection(own)}
    assert enforced
    assert enforced - {path for _, _, path in stated_limits()} == set(), "Add these to docs/limits.md"


def test_the_architecture_page_has_the_layers_and_files_that_exist():
    text = page("architecture.md")
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = re.findall(r"^\| `([a-z]+)` \|", text, re.MULTILINE)
    assert layers == settings["tool"]["importlinter"]["contracts"][0]["layers"]
    for path in re.findall(r"`([\w/]+\.py)`", text):
        assert (PACKAGE / path).exists() or (ROOT / path).exists(), path
    for name, path in re.findall(r"^\| `(\w+)` \| `([\w/]+\.py)`", text, re.MULTILINE):
        assert re.search(rf"^class {name}\b", (PACKAGE / path).read_text(encoding="utf-8"), re.MULTILINE)
