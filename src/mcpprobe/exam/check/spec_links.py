"""A rationale's links to the specification, and its quotations from it."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import Question
from mcpprobe.exam.check.model import ExamFinding
from mcpprobe.files import read_text
from mcpprobe.spec.pages import MOVED, anchor_key, files_in, page_key, pages
from mcpprobe.spec.revisions import PROTOCOL, span

_LINK = re.compile(
    r"https?://(?:(?:www\.|spec\.)?modelcontextprotocol\.io"
    r"|github\.com/modelcontextprotocol/[\w-]+/(?:blob|tree)/main/docs)/specification"
    r"/(?P<revision>\d{4}-\d\d-\d\d|latest)(?P<page>(?:/[\w./-]*)?)(?:\?[\w=&%-]*)?"
    r"(?:#(?P<anchor>[\w%&/-]+))?"
)
_QUOTATION = re.compile(r'"([^"]+)"|\u201c([^\u201d]+)\u201d')
_ATTRIBUTED = re.compile(r"(?i)\bspec(?:ification)?\b[^.\"\u201c]{0,60}\Z")
_NORMATIVE = re.compile(r"\b(?:MUST|SHOULD|MAY)\b")
_ELISION = re.compile(r"\.\.\.|\u2026|\[[^\]]*\]")
_FEWEST_WORDS = 5  # fewer are a term in quotes


class SpecCheckout:
    """The user's own copy of the specification."""

    def __init__(self, folder: Path) -> None:
        self._files = files_in(folder)
        self._texts: dict[str, str] = {}
        if not any(self._files.values()):
            raise UsageError(
                f"{folder} holds no revision of the specification. --spec takes a checkout of "
                f"its repository, which has docs/specification/{PROTOCOL[-1]}."
            )

    @property
    def revisions(self) -> list[str]:
        return list(self._files)

    def has(self, quotation: str, revision: str) -> bool:
        if revision not in self._texts:
            text = " ".join(read_text(path) for path in self._files[revision].values())
            self._texts[revision] = _letters(re.sub(r"\]\([^)]*\)|</?\w[^<>]*>|&\w+;", "", text))
        return all(_letters(piece) in self._texts[revision] for piece in _ELISION.split(quotation))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def source_findings(
    question: Question, meant: Sequence[str], checkout: SpecCheckout | None
) -> Iterator[ExamFinding]:
    text = " ".join([question.rationale, *question.feedback])
    links = list(_LINK.finditer(text))
    for link in links:
        if problem := _problem(link):
            yield ExamFinding("dead-spec-link", f"{link[0].rstrip('.')} leads nowhere: {problem}")
    if checkout:
        linked = [_revision(link) for link in links if _revision(link) in PROTOCOL]
        yield from _misquotations(text, question, linked, linked or meant or PROTOCOL, checkout)


def _revision(link: re.Match[str]) -> str:
    return PROTOCOL[-1] if link["revision"] == "latest" else link["revision"]


def _problem(link: re.Match[str]) -> str | None:
    revision, page = _revision(link), page_key(link["page"].rstrip("."))
    if revision not in PROTOCOL:
        # A later date may be a revision that this release does not know.
        return f"there is no revision {revision}." if revision < PROTOCOL[-1] else None
    if page not in pages(revision):
        problem = f"{revision} has no page {page}."
        if others := [other for other in PROTOCOL if page in pages(other)]:
            problem += f" It is a page of {span(others)}."
        close = get_close_matches(page, pages(revision), n=1, cutoff=0.65)
        return problem + (f" Did you mean {close[0]}?" if close else "")
    if link["anchor"] and not {anchor_key(link["anchor"]), MOVED} & pages(revision)[page]:
        return f"that page has no section #{link['anchor']} in {revision}."
    return None


def _misquotations(
    text: str, question: Question, linked: list[str], meant: Sequence[str], checkout: SpecCheckout
) -> Iterator[ExamFinding]:
    own = _letters(" ".join([question.stem, *question.options]))
    for match in _QUOTATION.finditer(text):
        quotation = " ".join((match[1] or match[2]).split())
        is_the_specs = _ATTRIBUTED.search(text[: match.start()]) or (
            (linked or _NORMATIVE.search(quotation)) and _letters(quotation) not in own
        )
        if len(quotation.split()) < _FEWEST_WORDS or not is_the_specs:
            continue
        if not (held := sorted(set(meant) & set(checkout.revisions))):
            yield ExamFinding(
                "quotation-unchecked", f"The checkout lacks {span(sorted(set(meant)))}."
            )
        elif not any(checkout.has(quotation, revision) for revision in held):
            others = [r for r in checkout.revisions if checkout.has(quotation, r)]
            message = f'"{quotation}" is not in the specification of {span(held)}.'
            yield ExamFinding(
                "misquoted", message + (f" It is in {span(others)}." if others else "")
            )
