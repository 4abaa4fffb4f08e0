import pytest
from hypothesis import given
from hypothesis import strategies as st
from opencc import OpenCC

from duologue.text.overlap import ArticleIndex, count_covered_units
from duologue.text.rarity import find_rare_words
from duologue.text.sentences import find_sentence_spans
from duologue.text.turns import merge_into_turns
from duologue.text.units import find_unit_spans, fold_text, split_units


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我爱NBA，3-1！", ["我", "爱", "nba", "3", "1"]),
        ("ｉＰｈｏｎｅ１５ 很貴", ["iphone15", "很", "贵"]),
        ("in\u200bvis\u00adible\ufe0f a_b", ["invisible", "a", "b"]),
        ("Café cafe\u0301", ["cafe", "cafe"]),
        ("。。。😀", []),
    ],
)
def test_text_is_split_into_normalized_units(text, expected):
    assert split_units(text) == expected


@pytest.mark.parametrize("variant", ["s2t", "s2tw", "s2hk"])
def test_every_traditional_form_of_a_common_character_is_the_same_unit(variant):
    convert = OpenCC(variant).convert
    common_characters = [chr(code) for code in range(0x4E00, 0x9FA6) if chr(code).encode("gb2312", "ignore")]
    assert [
        character for character in common_characters if split_units(convert(character)) != split_units(character)
    ] == []


@given(st.text())
def test_each_unit_maps_back_to_the_characters_it_came_from(text):
    spans = find_unit_spans(text)
    assert len(spans) == len(split_units(text))
    assert all(
        unit in "".join(split_units(text[start:end]))
        for unit, (start, end) in zip(split_units(text), spans, strict=True)
    )


def test_a_title_in_book_marks_is_one_unit_with_or_without_them():
    index = ArticleIndex("电影《灯塔看守的猫》上映了")
    assert len(index.join_phrases(index.encode_units(split_units("我看了灯塔看守的猫")))) == 4


def test_shared_ngrams_map_to_spans_of_both_original_texts():
    index = ArticleIndex("😀昨天，《小猫》在本市上映。")
    text = "听说 小 貓 在本市上映啦"
    starts = index.find_shared_ngrams(index.join_phrases(index.encode_units(split_units(text))), 4)
    (text_span,), (article_span,) = index.locate_spans(text, starts, 4)
    assert text[slice(*text_span)] == "小 貓 在本市上映"
    assert index.text[slice(*article_span)] == "小猫》在本市上映"
    assert count_covered_units(starts, 4) == 6


def test_consecutive_utterances_are_one_turn():
    utterances = [{"speaker": speaker, "text": text} for speaker, text in ["A1", "A2", "B3"]]
    assert merge_into_turns(utterances) == [{"speaker": "A", "text": "1\n2"}, {"speaker": "B", "text": "3"}]


def test_sentences_end_at_terminators_and_line_breaks():
    text = "标题\n他说：“好。”真的吗？ It is 3.5 km. Yes"
    assert [text[start:end] for start, end in find_sentence_spans(text)] == [
        "标题",
        "他说：“好。”",
        "真的吗？",
        "It is 3.5 km.",
        "Yes",
    ]


def test_frequent_words_are_not_rare():
    assert find_rare_words("什么？這個著名的球员怎么上演了帽子戲法", language="zh", below_zipf=3.5) == ["帽子戏法"]
    assert find_rare_words("It doesn’t beat Federer's record of 2017", language="en", below_zipf=3.9) == ["federer"]


def test_folding_is_idempotent():
    characters = "".join(map(chr, [*range(0xD800), *range(0xF900, 0x10000)]))
    assert fold_text(fold_text(characters)) == fold_text(characters)
