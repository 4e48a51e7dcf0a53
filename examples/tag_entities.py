"""Fit a tagger, score it, and ask it for the entities in some raw text.

python examples/tag_entities.py train.conll test.conll FOLDER "Ada Berg flew to Rome."
"""

import sys

import flash_elmo
from flash_elmo import transfer

train, test, folder, text = sys.argv[1:]
transfer.fit(train, out=folder, epochs=5, progress=print)
tagger = transfer.load(folder)
report = tagger.evaluate(test)
print(f"{report['metric']} {report['score']:.1%} on the test file")
for label, figures in report["classes"].items():
    print(f"  {label}: F1 {figures['f1']:.1%} on {figures['support']} spans")
for answer in tagger.predict(flash_elmo.tokenize(text)):
    for span in answer["spans"]:
        found = text[span["start"] : span["end"]]
        print(span["label"], span["start"], found, f"{span['confidence']:.2f}", sep="\t")
