"""Tables 3 to 6 as a researcher would script them, with jieba and sacrebleu."""

import json
import random
import re
import sys
from collections import Counter, defaultdict
from itertools import permutations

import jieba
from sacrebleu.metrics import BLEU


def tokenize_words(text):
    return [word for word in jieba.lcut(text) if word.strip()]


def split_units(text):
    return re.findall(r"[一-鿿]|[a-z0-9]+", text.lower())


def compute_bleu(hypotheses, references):
    result = BLEU(max_ngram_order=2, tokenize="none").corpus_score(hypotheses, [references])
    return [result.bp * result.precisions[0], result.score]


dialogues_by_article = defaultdict(list)
topics = defaultdict(Counter)
with open(sys.argv[1], encoding="utf-8") as file:  # noqa: PTH123
    for line in file:
        dialogue = json.loads(line)
        dialogues_by_article[dialogue["article"]["text"], dialogue["article"]["topic"]].append(
            [utterance["text"] for utterance in dialogue["utterances"]]
        )

dialogue_texts, article_texts, texts_by_article = [], [], []
copied_units = total_units = 0
for (text, topic), dialogues in dialogues_by_article.items():
    tokenized = [[word for utterance in dialogue for word in tokenize_words(utterance)] for dialogue in dialogues]
    article_units = split_units(text)
    article_ngrams = set(zip(article_units, article_units[1:], article_units[2:], article_units[3:], strict=False))
    for utterance_units in (split_units(utterance) for dialogue in dialogues for utterance in dialogue):
        total_units += len(utterance_units)
        copied_indexes = {
            start + offset
            for start in range(len(utterance_units) - 3)
            if tuple(utterance_units[start : start + 4]) in article_ngrams
            for offset in range(4)
        }
        copied_units += len(copied_indexes)
    topics[topic].update(
        articles=1, dialogues=len(dialogues), utterances=sum(map(len, dialogues)), words=sum(map(len, tokenized))
    )
    topics[topic].update(characters=sum(len(utterance) for dialogue in dialogues for utterance in dialogue))
    texts_by_article.append([" ".join(dialogue) for dialogue in tokenized])
    dialogue_texts += texts_by_article[-1]
    article_texts += [" ".join(tokenize_words(text))] * len(dialogues)

# With at most three dialogues on an article every sample is the same, so one is enough.
pairs = [pair for texts in texts_by_article for pair in permutations(random.sample(texts, min(3, len(texts))), 2)]
scores = {
    "similarity": compute_bleu(dialogue_texts, article_texts),
    "variability": compute_bleu(*map(list, zip(*pairs, strict=True))),
}
print(json.dumps(scores | {"copy_rate": 100 * copied_units / total_units, "topics": topics}))
