"""Classify the raw texts of a table with scikit-learn, and then label some new ones.

    python examples/classify_texts.py TABLE "How tall is the Eiffel Tower?"

TABLE is a .csv or .tsv with the columns `label` and `text`. This needs pandas.
"""

import sys

import pandas
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from flash_elmo.transfer import ElmoVectorizer

path, *texts = sys.argv[1:]
table = pandas.read_csv(path, sep="\t" if path.endswith(".tsv") else ",", keep_default_na=False)
train, test = train_test_split(table, test_size=0.2, random_state=0, stratify=table["label"])
pipeline = make_pipeline(ElmoVectorizer(), StandardScaler(), LogisticRegression(C=0.01))
pipeline.fit(train["text"], train["label"])
print(f"accuracy {pipeline.score(test['text'], test['label']):.1%} on {len(test)} held-out rows")
for text in texts:
    print(pipeline.predict([text])[0], text, sep="\t")
