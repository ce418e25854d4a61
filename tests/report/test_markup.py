import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mcpprobe.report.markdown import markdown_table, markdown_text
from mcpprobe.report.text import printable

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>!|~#&;-+=.1a \n\x1b", "__", "&amp;", "<b>", "1. ", "---"]


def texts(markdown):
    """The blocks' kinds, and the text of each, which must hold no markup."""
    tokens = PARSER.parse(markdown)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text"}
    kinds = {token.tag for token in tokens if token.type != "inline"}
    return kinds, ["".join(child.content for child in children) for children in inline]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join).filter(str.strip))
@example("a__b__c")
@example("    code")
@example("![x](http://127.0.0.1/x.png)")
def test_any_text_reads_back_as_itself(text):
    shown = printable(text).strip()
    assert texts(markdown_text(text)) == ({"p"}, [shown])
    table = markdown_table(["a", "b"], [[markdown_text(text), "end"]])
    assert texts("\n".join(table))[1] == ["a", "b", shown, "end"]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("http://a.test WWW.a.test a@a.test", r"http\://a.test WWW\.a.test a\@a.test"),
        ("NOT_SUPPORTED at 2026-07-28, 1.0", "NOT_SUPPORTED at 2026-07-28, 1.0"),
    ],
)
def test_only_what_would_be_markup_or_a_link_is_escaped(text, written):
    assert markdown_text(text) == written


def test_a_short_row_is_filled():
    assert markdown_table(["a", "b"], [["1"]]) == ["| a | b |", "|---|---|", "| 1 |  |"]
