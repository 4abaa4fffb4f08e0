"""The filter as a researcher would script it, with no database: pandas, scikit-learn and rensa."""

import sys

import pandas as pd
from rensa import RMinHash, RMinHashLSH
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

TARGET_LABELS = ["体育", "娱乐", "科技", "游戏", "教育"]

articles = pd.read_csv(sys.argv[1])
sample = articles.dropna(subset="label").head(3000)
model = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(1, 2)), CalibratedClassifierCV(LinearSVC(), cv=3))
model.fit(sample.text, sample.label)

has_valid_length = articles.text.str.replace(r"\s", "", regex=True).str.len().between(200, 1500)
candidates = articles[has_valid_length & (articles.label.isna() | articles.label.isin(TARGET_LABELS))].copy()
probabilities = model.predict_proba(candidates.text)
predicted_labels = pd.Series(model.classes_[probabilities.argmax(axis=1)], candidates.index).where(
    probabilities.max(axis=1) >= 0.8
)
candidates = candidates[candidates.label.fillna(predicted_labels).isin(TARGET_LABELS)]

index, signatures = RMinHashLSH(0.8, 128, 16), {}
for key, text in candidates.text.items():
    signature = RMinHash(128, 1)
    signature.update([text[start : start + 5] for start in range(len(text) - 4)])
    if all(signature.jaccard(signatures[match_key]) < 0.8 for match_key in index.query(signature)):
        index.insert(key, signature)
        signatures[key] = signature
articles.assign(accepted=articles.index.isin(signatures)).to_csv(sys.argv[2])
print(len(signatures))
