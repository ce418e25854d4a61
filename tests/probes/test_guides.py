"""The pages for maintainers show the code as it is."""

import re
import tomllib

import pytest

from support.running import PROJECT

pytestmark = pytest.mark.docs

SOURCE = PROJECT / "src/mcpprobe"


def page(name):
    return (PROJECT / "docs" / name).read_text("utf-8")


def first_column(text):
    cells = re.findall(r"(?m)^\| (`[^|]+`) \|", text)
    return [name.strip("`") for cell in cells for name in cell.split(", ")]


def test_the_examples_of_a_probe_are_the_real_ones():
    source = "".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    examples = re.findall(r"(?ms)^```python\n(.*?)^```$", page("extending.md"))
    assert examples
    for example in examples:  # it may leave out lines, such as a probe's longer declarations
        lines = iter(source.splitlines())
        assert [line for line in example.splitlines() if line not in lines] == []


def test_the_architecture_lists_the_layers_in_their_enforced_order():
    settings = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    listed = first_column(
        page("architecture.md").partition("\n## Packages")[2].partition("\n## ")[0]
    )
    assert listed == [layer.strip("()") for layer in reversed(layers)]


def test_the_architecture_lists_every_folder_of_probes():
    folders = {f"{path.parent.name}/" for path in SOURCE.glob("probes/*/__init__.py")}
    assert folders == {name for name in first_column(page("architecture.md")) if name.endswith("/")}
