"""Reads Markdown and DOCX. A library converts each to HTML, from which the blocks are taken."""

import io
from typing import Any

from duologue.files.blocks import MINOR_HEADING_LEVEL, Block, Document, can_be_heading, mark_numbered_headings

_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_TAGS = {
    *_HEADING_LEVELS, "p", "li", "tr", "div", "pre", "blockquote", "dt", "dd", "caption", "figcaption", "summary",
    "section", "article", "header", "footer", "center", "hr", "ul", "ol", "table",
}  # fmt: skip
_HIDDEN_TAGS = ("script", "style", "head", "noscript", "iframe", "svg")
# The title is above every heading, and a table of contents would only repeat them.
_DOCX_STYLE_MAP = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='heading {level}'] => h{min(level + 1, 6)}:fresh" for level in range(1, 10)),
        *(f"p[style-name='toc {level}'] => !" for level in range(1, 10)),
        "p[style-name='TOC Heading'] => !",
    ]
)


def parse_markdown(text: str) -> Document:
    from markdown_it import MarkdownIt

    root = _parse_html(MarkdownIt().enable(["table", "strikethrough"]).render(text))
    return Document(_collect_blocks(root, cell_separator=" "))


def parse_docx(content: bytes) -> Document:
    """Has the text with tracked changes accepted, and without comments, page headers and images."""
    import mammoth

    html = mammoth.convert_to_html(
        io.BytesIO(content), style_map=_DOCX_STYLE_MAP, include_embedded_style_map=False, convert_image=lambda image: []
    ).value
    root = _parse_html(html)
    for backlink in root.xpath("//a[starts-with(@href, '#footnote-ref') or starts-with(@href, '#endnote-ref')]"):
        backlink.text = ""
    for paragraph in root.xpath("body/p[strong]"):
        text = "".join(paragraph.itertext()).strip()
        if text == "".join(paragraph.xpath("strong//text()")).strip() and can_be_heading(text):
            paragraph.set("data-level", str(MINOR_HEADING_LEVEL))
    return Document(mark_numbered_headings(_collect_blocks(root, cell_separator=" | ")))


def _parse_html(html: str) -> Any:
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(f"<html><body>{html}".encode(errors="replace"), parser)
    etree.strip_elements(root, *_HIDDEN_TAGS, with_tail=False)
    return root


def _collect_blocks(root: Any, *, cell_separator: str) -> list[Block]:
    """A table's row is one block."""
    from lxml import etree

    blocks: list[Block] = []
    parts: list[str] = []

    def add_block(heading_level: int = 0) -> None:
        lines = filter(None, map(str.strip, "".join(parts).splitlines()))
        if text := (" " if heading_level else "\n").join(lines):
            blocks.append(Block(text, heading_level))
        parts.clear()

    walker = etree.iterwalk(root, events=("start", "end"))
    for event, element in walker:
        if element.tag in _BLOCK_TAGS:
            is_minor_heading = element.get("data-level") == str(MINOR_HEADING_LEVEL)
            heading_level = MINOR_HEADING_LEVEL if is_minor_heading else _HEADING_LEVELS.get(element.tag, 0)
            add_block(heading_level if event == "end" else 0)
        if event == "end":
            parts.append(element.tail or "")
        elif element.tag == "tr":
            cells = list(map(_get_cell_text, element))
            parts.append(cell_separator.join(cells) if any(cells) else "")
            walker.skip_subtree()
        else:
            parts.append("\n" if element.tag == "br" else element.text or "")
    add_block()
    return blocks


def _get_cell_text(cell: Any) -> str:
    for element in cell.iterdescendants("br", "td", *_BLOCK_TAGS):
        element.tail = " " + (element.tail or "")
    return " ".join("".join(cell.itertext()).split())
