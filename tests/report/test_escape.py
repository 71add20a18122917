import json
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fairpair.report import escape
from support.reports import CONTROLS, MARKUP

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SIGNS = st.text("\\`*_[]()<>!|~&#;:=+-. \n1a한", min_size=1, max_size=12)
quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def plain(token):
    assert {child.type for child in token.children} <= {"text"}
    return "".join(child.content for child in token.children).replace("\u2060", "")


@quick
@given(SIGNS.filter(str.strip))
@example(MARKUP + CONTROLS)
@example("1. item")
@example("---")
def test_markdown_reads_back_as_the_same_text_in_a_paragraph_and_a_cell(text):
    paragraph = PARSER.parse(escape.markdown(text))
    assert [token.type for token in paragraph] == ["paragraph_open", "inline", "paragraph_close"]
    table = PARSER.parse(f"| a | b |\n|---|---|\n| {escape.markdown(text)} | end |")
    cells = [plain(token) for token in table if token.type == "inline"]
    assert plain(paragraph[1]) == escape.one_line(text)
    assert cells == ["a", "b", escape.one_line(text), "end"]


@quick
@given(SIGNS.filter(str.strip))
def test_a_code_span_holds_its_text(text):
    _, span = PARSER.parseInline(f"Run: {escape.code_span(text)}")[0].children
    assert (span.type, span.content) == ("code_inline", escape.one_line(text))


@pytest.mark.parametrize("bare", ["https://", "www.", "@name", "#12"])
def test_markdown_breaks_bare_links_and_mentions(bare):
    assert bare not in escape.markdown(f"see {bare}x").replace("\\", "")


def test_markdown_leaves_tool_names_searchable():
    assert escape.markdown("phone__send_message, 1.5 s.") == "phone__send_message, 1.5 s."


def test_every_printable_character_fits_in_xml():
    element = ElementTree.Element("a")
    element.text = escape.printable("".join(map(chr, range(0x10000))))
    written = ElementTree.tostring(element, encoding="unicode").encode()
    assert ElementTree.fromstring(written).text == element.text


def test_script_json_cannot_end_its_element():
    text = escape.script_json([MARKUP, CONTROLS])
    assert "<" not in text
    assert json.loads(text.encode()) == [MARKUP, CONTROLS]
