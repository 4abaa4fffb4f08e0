"""A corpus put into SQLite as a researcher would script it, with pandas and no checks."""

import sqlite3
import sys

import pandas as pd

dialogues = pd.read_json(sys.argv[1], lines=True)
articles = pd.json_normalize(dialogues.article)
dialogues["article"] = articles.text.factorize()[0]
utterances = dialogues[["id", "utterances"]].explode("utterances", ignore_index=True)
with sqlite3.connect(sys.argv[2]) as database:
    articles.drop_duplicates("text").to_sql("articles", database)
    dialogues.drop(columns="utterances").to_sql("dialogues", database)
    pd.DataFrame(utterances.utterances.tolist()).assign(dialogue=utterances.id).to_sql("utterances", database)
