"""The measurement units that may follow a numeral, each with its dimension and its size in that dimension."""

_DAY_SECONDS = 86_400

_SIZES_BY_DIMENSION: dict[str, dict[str, float]] = {
    "length": {
        "毫米 mm": 1e-3,
        "厘米 公分 cm centimeter centimetre": 0.01,
        "米 m meter metre": 1,
        "公里 千米 km kilometer kilometre": 1e3,
        "英寸 寸 inch inches": 0.0254,
        "英尺 foot feet ft": 0.3048,
        "英里 mile": 1609.344,
    },
    "area": {"平方米 平米 平方": 1, "亩": 666.67, "公顷 hectare": 1e4, "平方公里 平方千米": 1e6, "acre": 4046.86},
    "mass": {"克 g gram": 1e-3, "斤": 0.5, "公斤 千克 kg kilo kilogram": 1, "吨 ton tonne": 1e3, "磅 lb pound": 0.4536},
    "minutes": {"秒 秒钟 second": 1, "分钟 minute min": 60, "小时 个小时 钟头 个钟头 hour": 3600},
    "days": {"天 day": _DAY_SECONDS, "周 星期 个星期 week": 7 * _DAY_SECONDS, "个月 month": 30 * _DAY_SECONDS},
    "years": {"年 周年 year": 1},
    "age": {"岁 周岁": 1},
    "money": {"元 块 块钱 人民币 yuan 美元 美金 dollar buck 欧元 euro 英镑 日元 港元 港币 韩元": 1},
    "percent": {"% percent 个百分点": 1, "成": 10},
    "points": {"分 point": 1},
    "goals": {"球 个球 goal": 1},
    "people": {"人 个人 people person": 1},
    "count": {"个 名 位": 1},
    "times": {"次 回 遍 time": 1},
    "bytes": {"mb": 1, "gb": 1024, "tb": 1024**2},
}
_CLASSIFIERS = (
    "场 届 轮 集 部 首 张 座 条 家 所 款 台 辆 件 篇 项 种 号 层 级 关 倍 票 枚 支 只 本 页 章 期 季 节 局 盘 站 门 "
    "道 星 胜 负 连胜 连败 强 代 度 折 套 份 架 艘 户 字 像素 核 "
    "赛季 世纪 环 杆 投 中 记 粒 颗 批 段 线 路"
)

MEASURES: dict[str, tuple[str, float]] = {classifier: (classifier, 1) for classifier in _CLASSIFIERS.split()} | {
    name: (dimension, size)
    for dimension, sizes in _SIZES_BY_DIMENSION.items()
    for names, size in sizes.items()
    for name in names.split()
}
# The currencies that each word or sign may stand for. 块 may be any.
CURRENCIES: dict[str, frozenset[str]] = {
    name: frozenset(codes.split())
    for names, codes in {
        "元": "CNY HKD",
        "人民币 yuan": "CNY",
        "$ dollar buck": "USD HKD",
        "美元 美金": "USD",
        "港元 港币": "HKD",
        "€ 欧元 euro": "EUR",
        "£ 英镑": "GBP",
        "日元": "JPY",
        "韩元": "KRW",
    }.items()
    for name in names.split()
}
# A value in one of these says what it measures, so a conflict needs less other evidence.
SPECIFIC_DIMENSIONS = frozenset(
    {"length", "area", "mass", "age", "money", "percent", "ordinal届", "date", "score", "bytes"}
)
