"""The ways in which a server may spell a value that it echoes."""

import base64
import html
import re

_CONTROL_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}


def escapings(value: str) -> str:
    """A pattern for `value` as it is, and as JSON, URLs, HTML and a shell may spell it."""
    return "".join(c if c.isascii() and c.isalnum() else _spellings(c) for c in value)


def fixed_part(value: str) -> str:
    """Text that every escaping of `value` contains, which is far quicker to look for."""
    return max(re.split(r"[^A-Za-z0-9]", value), key=len)


def base64_forms(value: str) -> set[str]:
    """What `value` becomes in Base64, alone or at any position in a longer text."""
    raw = value.encode(errors="replace")
    forms = {base64.b64encode(raw).decode().rstrip("=")}
    for offset, shared in enumerate((0, 2, 3)):  # characters that also depend on a neighbour
        encoded = base64.b64encode(bytes(offset) + raw).decode()
        forms.add(encoded[shared : (offset + len(raw)) * 4 // 3])
    return forms | {form.replace("+", "-").replace("/", "_") for form in forms}


def _spellings(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    utf8 = character.encode(errors="replace")
    # No two forms may match the same text, or a near miss would take exponential time.
    literal = {html.escape(character), utf8.decode("latin-1")} - {character, "&#x27;"}
    forms = [
        r"\\{0,3}" + re.escape(character),
        "".join(rf"\\{{1,2}}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        f"&#(?:0*{ord(character)}|x0*{ord(character):x});",
        *map(re.escape, sorted(literal)),
    ]
    if character == " ":
        forms.append(r"\+")
    if character == "'":
        forms.append("'\"'\"'")  # inside a shell's single quotes
    if character in _CONTROL_ESCAPES:
        forms.append(r"\\{1,2}" + _CONTROL_ESCAPES[character])
    return f"(?i:{'|'.join(forms)})"
