"""Tell the senses of "play" and "trust" apart, by comparing each use with two examples.

    python examples/word_senses.py CORPUS senses.png [--model MODEL]

CORPUS has one tokenised sentence a line. The plot needs matplotlib.
"""

import subprocess
import sys

from matplotlib import pyplot

SENSES = {
    "play": {
        "theatre": "She wrote a new play for the theatre .",
        "sport": "The team will play in the final on Sunday .",
    },
    "trust": {
        "institution": "The hospital is run by a charitable trust .",
        "belief": "Voters do not trust the government .",
    },
}


def uses(corpus: str, word: str, example: str, options: list[str]) -> dict[str, float]:
    """Each use of the word in its sentence, nearest first, and its cosine with the example."""
    command = [sys.executable, "-m", "flash_elmo", "neighbors", corpus, "--top", "100000"]
    output = subprocess.check_output([*command, "--word", word, "--in", example, *options])
    rows = (line.split("\t") for line in output.decode().splitlines())
    return {sentence: float(cosine) for cosine, _, sentence in rows}


def main(corpus: str, picture: str, *options: str) -> None:
    figure, plots = pyplot.subplots(1, len(SENSES), figsize=(9, 4.2), layout="constrained")
    for plot, (word, senses) in zip(plots, SENSES.items(), strict=True):
        first, second = (uses(corpus, word, text, list(options)) for text in senses.values())
        for example, found in zip(senses.values(), (first, second), strict=True):
            print(example, *(f"  {found[use]:.2f} {use}" for use in list(found)[:3]), sep="\n")
        x, y = list(first.values()), [second[use] for use in first]
        plot.scatter(x, y, s=12, c=["C0" if a > b else "C1" for a, b in zip(x, y, strict=True)])
        across, up = (f"cosine with the {name} example" for name in senses)
        plot.set(title=f'{len(x)} uses of "{word}"', xlabel=across, ylabel=up)
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
