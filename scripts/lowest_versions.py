"""Prints requirements that pin each dependency to the lowest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

# These would bring newer versions of our dependencies with them, or take long to install.
LEFT_OUT = ("mcp=", "mypy", "ruff", "import-linter", "playwright", "types-")

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if not (lowest := re.match(r"([\w.\[\]-]+)[>=]=([\w.]+)", requirement)):
        raise SystemExit(f"{requirement} has no lowest version.")
    print(f"{lowest[1]}=={lowest[2]}")
for requirement in project["optional-dependencies"]["dev"]:
    if not requirement.startswith(LEFT_OUT):
        print(requirement)
