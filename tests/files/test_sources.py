import io
import struct
import zipfile
import zlib

import pytest

from duologue.errors import BadInput
from duologue.files.sources import build_memory_source, expand_archives, iter_path_sources


def build_zip_bytes(files, *, name_encoding=None):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for index, (name, content) in enumerate(files.items()):
            entry = zipfile.ZipInfo(
                str(index) * len(name.encode(name_encoding)) if name_encoding else name
            )  # dated 1980
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    content = buffer.getvalue()
    if name_encoding:
        for index, name in enumerate(files):
            content = content.replace(str(index).encode() * len(name.encode(name_encoding)), name.encode(name_encoding))
    return content


def list_file_names(*input_sources):
    with expand_archives(input_sources) as files:
        return [str(file.name) for file in files]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("text", ["name,role\n张伟,annotator\n", "今天的比赛很精彩。" + "\0" * 30 + "大家都很开心"])
def test_text_reads_the_same_in_any_encoding(text, encoding):
    assert build_memory_source("a.txt", text.replace("\n", "\r\n").encode(encoding)).read_text() == text


def test_chinese_after_a_long_ascii_prefix_is_decoded():
    assert build_memory_source("a.txt", b"plain\n" * 400_000 + "中文".encode()).read_text().endswith("中文")


@pytest.mark.parametrize("name_encoding", [None, "gbk", "utf-8"])
def test_zip_member_names_are_decoded_and_system_files_are_skipped(name_encoding):
    content = build_zip_bytes(
        {"体育新闻/比赛.txt": "x", "__MACOSX/._a.txt": "", "体育新闻/.DS_Store": ""}, name_encoding=name_encoding
    )
    assert list_file_names(build_memory_source("news.zip", content)) == ["news/体育新闻/比赛.txt"]


def test_a_zip_from_winrar_has_the_names_of_its_unicode_path_fields():
    name = "体育/比赛.txt"
    buffer = io.BytesIO()
    placeholder = "x" * len(name.encode("gbk"))
    entry = zipfile.ZipInfo(placeholder)
    entry.extra = struct.pack("<HHBL", 0x7075, 5 + len(name.encode()), 1, zlib.crc32(name.encode("gbk")))
    entry.extra += name.encode()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(entry, "正文")
    content = buffer.getvalue().replace(placeholder.encode(), name.encode("gbk"))
    with expand_archives([build_memory_source("news.zip", content)]) as (file,):
        assert (str(file.name), file.read_text()) == (f"news/{name}", "正文")


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD])
def test_a_corrupt_member_is_rejected_with_every_compression_method(method):
    text = "今天的比赛很精彩。" * 50
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.writestr("a.txt", text)
    content = buffer.getvalue()
    data_offset = 30 + len("a.txt")  # after the local file header
    with expand_archives([build_memory_source("news.zip", content)]) as (file,):
        assert file.read_text() == text
    damaged = content[: data_offset + 4] + b"\xff" * 12 + content[data_offset + 16 :]
    with (
        expand_archives([build_memory_source("news.zip", damaged)]) as (file,),
        pytest.raises(BadInput, match="cannot be read"),
    ):
        file.read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_zip_bytes({"../up.txt": "x"}), "leads outside"),
        (build_zip_bytes({"a.txt": "x"})[:40], "not a whole zip"),
        (build_zip_bytes({}), "no file"),
    ],
)
def test_invalid_zips_are_rejected(content, message):
    with pytest.raises(BadInput, match=message):
        list_file_names(build_memory_source("news.zip", content))


def test_a_zip_bomb_is_rejected_by_its_declared_size():
    with pytest.raises(BadInput, match="unpacked"):
        list_file_names(build_memory_source("bomb.zip", build_zip_bytes({"a.txt": "0" * 21_000_000})))


def test_the_error_names_a_missing_path(tmp_path):
    with pytest.raises(BadInput, match=r"nothing\.csv does not exist"):
        list(iter_path_sources([tmp_path / "nothing.csv"]))
