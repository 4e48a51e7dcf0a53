"""Find the questions in a table that are most like yours, and show their classes.

    python examples/similar_questions.py train.tsv "How tall is the Eiffel Tower ?" [--top 5]

The table is TREC's questions, with the columns `label` and `text`.
"""

import csv
import subprocess
import sys


def main(table: str, question: str, *options: str) -> None:
    with open(table, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    command = [sys.executable, "-m", "flash_elmo", "neighbors", "-", f"--in={question}", *options]
    questions = "".join(row["text"] + "\n" for row in rows).encode()
    for found in subprocess.check_output(command, input=questions).decode().splitlines():
        cosine, line, text = found.split("\t")
        print(cosine, rows[int(line) - 1]["label"], text, sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
