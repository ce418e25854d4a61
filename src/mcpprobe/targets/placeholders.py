"""The placeholders that each host fills in its configuration, turned into our `${VAR}`."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.files import read_text

_BRACED = r"\$\{(?P<braced>[^{}]+)\}"
_BARE = r"\$(?P<bare>[A-Za-z_]\w*)"
_WHOLE_VALUE = re.compile(rf"\s*(\w+ +)?{_BARE}\s*")
_PROMPTED = ("input:", "user_config.", "command:", "config:")

# Is given a placeholder as it is written, and the name of its variable.
Variable = Callable[[str, str], str]


class Syntax(Enum):
    BRACES = _BRACED  # Claude Code, VS Code, Cursor and most others
    GEMINI = f"{_BRACED}|{_BARE}"
    OPENCODE = r"\{(?P<braced>(?:env|file):[^{}]+)\}"
    CODEX = r"(?!)"  # which has none


def reference(_written: str, name: str) -> str:
    """To be read when the target runs, and kept out of the evidence."""
    return f"${{{name}}}"


def value(written: str, name: str) -> str:
    return os.environ.get(name, written)


@dataclass(frozen=True)
class Placeholders:
    syntax: Syntax
    folder: Path  # of the file
    may_be_gemini: bool = False  # nothing shows whose file it is

    @property
    def workspace(self) -> Path:
        """An editor keeps the file in a hidden folder of the workspace."""
        return self.folder.parent if self.folder.name.startswith(".") else self.folder

    def setting(self, text: str) -> str:
        """The value of a header or a variable, which alone may come from a file."""
        if bare := _WHOLE_VALUE.fullmatch(text):
            is_set = bare["bare"] in os.environ
            if self.syntax is Syntax.GEMINI or (self.may_be_gemini and is_set):
                return text.replace(f"${bare['bare']}", reference("", bare["bare"]))
        return self.filled(text, files=True)

    def is_verbatim(self, text: str) -> bool:
        """Whether it has a `${VAR}` that its host would pass on as it is."""
        return self.syntax in (Syntax.CODEX, Syntax.OPENCODE) and "${" in text

    def filled(self, text: str, variable: Variable = reference, files: bool = False) -> str:
        def replacement(match: re.Match[str]) -> str:
            if name := match.groupdict().get("bare"):
                return variable(match[0], name) if os.environ.get(name, "").strip() else match[0]
            inner = match["braced"]
            if inner.startswith(_PROMPTED):
                raise UsageError(f"the client would prompt for {match[0]}; use ${{env:VAR}} there")
            if inner.startswith("file:"):
                if not files:
                    raise UsageError(f"{match[0]} is read only for a header or a variable")
                return read_text(self.folder / Path(inner[5:]).expanduser()).strip()
            name, has_default, default = inner.removeprefix("env:").partition(":-")
            if (known := self._known().get(name)) is not None:
                return known
            if has_default and not os.environ.get(name):
                return default
            return variable(match[0], name)

        return re.sub(self.syntax.value, replacement, text)

    def _known(self) -> dict[str, str]:
        workspace = str(self.workspace)
        return {
            "workspaceFolder": workspace,
            "workspaceFolderBasename": self.workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
            "extensionPath": str(self.folder),
            "workspacePath": str(Path.cwd()),
            "CLAUDE_PLUGIN_ROOT": workspace,
            "CLAUDE_PROJECT_DIR": os.environ.get("CLAUDE_PROJECT_DIR", workspace),
        }
