"""Prints the bert_score package's means, and the seconds that scoring took, for two files of one text per line."""

import json
import sys
import time
from pathlib import Path

from bert_score import BERTScorer

replies, references = (Path(name).read_text(encoding="utf-8").splitlines() for name in sys.argv[1:])
scorer = BERTScorer(model_type="google-bert/bert-base-chinese", num_layers=8)
start_time = time.perf_counter()
means = [100 * scores.mean().item() for scores in scorer.score(replies, references)]
print(json.dumps({"scoring_seconds": round(time.perf_counter() - start_time, 2), "means": means}))
