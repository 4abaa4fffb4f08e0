"""A row of an article file, before it is cleaned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

COLUMN_NAMES = {
    field: names.split()
    for field, names in {
        "title": "title headline contenttitle 标题 题目 新闻标题 文章标题",
        "text": "text content body maintext fulltext articlebody articletext article "
        "正文 内容 内文 文本 全文内容 新闻内容 文章内容 新闻正文 文章正文",
        "label": "label category topic class channel channelname section categories "
        "分类 类别 主题 频道 栏目 版面 板块 新闻分类 新闻类别 标签",
        "url": "url link 链接 网址 连结",
        "date": "date published publishedat publishdate pubdate publishtime datetime time 日期 发布日期 发布时间 时间",
        "id": "articleid docid newsid id 文章编号 新闻编号 编号",
        "licence": "licence license 许可 许可证 许可协议 授权",
    }.items()
}
IDENTITY_COLUMNS = {field: field for field in COLUMN_NAMES}


class Record(NamedTuple):
    file: str
    number: int  # of the row or passage; 0 where the whole file is one article
    cells: Mapping[str, str]
    columns: Mapping[str, str]  # field -> detected column
    error: str = ""
    values: Mapping[str, Any] | None = None  # of a JSON object, before they became cells
    is_plain_text: bool = False  # its markup has been parsed, so what resembles a tag or entity is text
    document_id: str | None = None  # of a passage

    @property
    def location(self) -> str:
        return f"{self.file}:{self.number}" if self.number else self.file
