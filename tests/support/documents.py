"""Writes documents in each format from a list of (heading level, text); level 0 is a paragraph."""

import io
import random

from tests.support.data import generate_news_text

_WORDS = [
    "parcel",
    "refund",
    "within",
    "days",
    "label",
    "courier",
    "damaged",
    "item",
    "receipt",
    "store",
    "credit",
    "order",
    "warranty",
    "repair",
]


def generate_english_text(seed, sentence_count=8):
    rng = random.Random(seed)
    return " ".join(" ".join(rng.choices(_WORDS, k=9)).capitalize() + "." for _ in range(sentence_count))


def build_manual(language="zh", number=0):
    """A title and three chapters, each within a default project's length while the whole is not."""
    is_chinese = language == "zh"
    blocks = [(1, f"售后手册{number}" if is_chinese else f"Service manual {number}")]
    for chapter in ["退货", "保修", "配送"] if is_chinese else ["Returns", "Warranty", "Delivery"]:
        blocks.append((2, chapter))
        for index in range(2):
            seed = f"{number}{chapter}{index}"
            blocks.append((0, generate_news_text(seed, 0) if is_chinese else generate_english_text(seed, 24)))
    return blocks


def build_markdown(blocks):
    return "\n\n".join(f"{'#' * level} {text}".strip() for level, text in blocks).encode()


def save_docx(document):
    document.save(content := io.BytesIO())
    return content.getvalue()


def build_docx(blocks):
    import docx

    document = docx.Document()
    for level, text in blocks:
        document.add_heading(text, level - 1) if level else document.add_paragraph(text)
    return save_docx(document)


def build_pdf(blocks, *, scanned_page_count=0, header="ACME internal", **options):
    """Every page has `header` and its number. The scanned pages come last."""
    from PIL import Image
    from reportlab import platypus
    from reportlab.lib.styles import ParagraphStyle
    from reportlab.pdfbase import cidfonts, pdfmetrics

    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    flowables = []
    for level, text in blocks:
        size = {0: 12, 1: 22, 2: 16}[level]
        font = {} if text.isascii() else {"fontName": "STSong-Light", "wordWrap": "CJK"}
        style = ParagraphStyle("", fontSize=size, leading=1.6 * size, spaceAfter=8, **font)
        flowables.append(platypus.Paragraph(text, style))
    for _ in range(scanned_page_count):
        Image.new("L", (40, 60), 200).save(image := io.BytesIO(), "JPEG")
        flowables += [platypus.PageBreak()] * bool(flowables) + [platypus.Image(image, 400, 600)]

    def draw_margins(canvas, document):
        canvas.setFont("Helvetica", 9)
        canvas.drawString(72, 810, header)
        canvas.drawString(290, 30, f"- {document.page} -")

    template = platypus.SimpleDocTemplate(content := io.BytesIO(), invariant=True, **options)
    template.build(flowables, onFirstPage=draw_margins, onLaterPages=draw_margins)
    return content.getvalue()
