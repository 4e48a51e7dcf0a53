import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.formats.inputs import Input
from flash_elmo.transfer.labelled import Example, read_labelled
from flash_elmo.transfer.schemes import CLASSES, RUNS, SPANS, TAGS, kind_of_tags, spans_of
from flash_elmo.transfer.scores import report
from flash_elmo.transfer.tasks import read_tasks


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return Input(tmp_path / name)

    return write


def read_task(train, dev):
    return read_tasks([(train, dev)])[0]


def read(*files):
    kind, examples = read_labelled(*files).typed()
    return kind, [(" ".join(x.tokens), " ".join(x.labels)) for x in examples]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.tsv", "label\ttext\nn\u00e9g\ta b\nne\u0301g\tc\n"),
        ("a.csv", "\ufeffsep=;\r\ntext;label\r\na b;nég\r\nc;nég\r\n"),
        ("a.jsonl", '{"text": "a b", "label": "nég"}\n{"tokens": ["c"], "label": "nég"}'),
    ],
)
def test_classes(write, name, text):
    assert read(write(name, text)) == (CLASSES, [("a b", "nég"), ("c", "nég")])


def labelled(write, texts, labels):
    rows = [json.dumps({"text": x, "label": y}) for x, y in zip(texts, labels, strict=True)]
    return [label for _, label in read(write("a.jsonl", "\n".join(rows)))[1]]


@pytest.mark.parametrize(
    "labels",
    [
        ["B-PER O", "O B-PER O"],
        ["B-PER O O", "O,O"],  # of other tokens
        ["PROPN VERB", "VERB PROPN ADV"],
        ["['PROPN', 'VERB']", "['VERB', 'PROPN', 'ADV']"],
        ["1,0", "0,1,0"],
    ],
)
def test_tags_in_one_string_are_refused(write, labels):
    with pytest.raises(ValueError, match=r"line 1, has the tags .* in one string. Give lists"):
        labelled(write, ["Ada left", "Meet Omar now"], labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["very good", "very bad"],
        ["1.1", "1.10"],
        ["1", "1.0"],
        ["B-movie", "O"],
        ["NaN", "null"],
        [1.0, 0.0],
        [1, 1.5],
    ],
)
def test_labels_that_stay_classes(write, labels):
    assert labelled(write, ["fine film", "dull film"], labels) == list(map(str, labels))


def test_a_json_number_has_one_spelling_and_nan_is_missing(write):
    assert labelled(write, ["a", "b"], [1, 1.0]) == ["1", "1"]
    with pytest.raises(ValueError, match="line 2, has no label"):
        labelled(write, ["a", "b"], [1, float("nan")])


def test_fasta_takes_its_labels_from_a_table(write):
    fasta = write("a.fasta", ">sp|P2|x\nmk\nV\n>P1 note\nGA\n")
    table = write("a.csv", "ID,label\nP1,in\nP3,other\nP2,out\n").path
    assert read(fasta, table) == (CLASSES, [("M K V", "out"), ("G A", "in")])
    with pytest.raises(ValueError, match="Add --labels"):
        read(fasta)
    with pytest.raises(ValueError, match="line 4, has the id 'P1', which is not in"):
        read(fasta, write("b.csv", "id,label\nP2,out\n").path)


@pytest.mark.parametrize(
    "tags, kind",
    [
        ("O B-PER L-PER U-LOC", SPANS),
        ("O O B I", SPANS),
        ("O I", SPANS),
        ("B M E S", SPANS),
        ("B-NP I-NP B-VP", SPANS),
        ("O O LOC PER", RUNS),
        ("NOUN VERB", TAGS),
        ("n N N O", TAGS),
        ("N N V O S L E U", TAGS),  # parts of speech for tweets
        ("B E E", TAGS),  # buried and exposed residues
        ("I I M O", TAGS),  # inside, membrane and outside
    ],
)
def test_the_kind_of_task(tags, kind):
    assert kind_of_tags(Counter(tags.split())) == kind


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.tsv", "label\ttext\nyes\ta\nYes\tb\n", "line 3, has the label 'Yes'"),
        ("a.tsv", "label\ttext\n", "has no examples"),
        ("a.conll", "a O\nb B-X\nc X\n", "line 3, has the tag 'X'"),
        ("a.conll", "a O\nb b-X\n", "line 2, has the tag 'b-X'"),
        ("a.conll", "a O\nb o\n", "line 2, has the label 'o'"),
        ("a.conll", "a B-PER\nb I-per\n", "line 2, has the label 'per'"),
        ("a.jsonl", '{"text":"a","label":1}\n{"tokens":["a"],"tags":[1]}', "line 2, mixes"),
    ],
)
def test_a_bad_row_is_named(write, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_labelled(write(name, text)).typed()


def test_a_tenth_is_held_out_unless_there_is_a_development_file(write):
    train = write("a.tsv", "label\ttext\n" + "".join(f"{i % 2}\tw{i}\n" for i in range(50)))
    task = read_task(train, None)
    assert len(task.dev) == 5 and len({x.tokens[0] for x in task.train + task.dev}) == 50
    with pytest.warns(UserWarning, match=r"lacks: \['7'\]. Is --label-column"):
        assert len(read_task(train, write("b.tsv", "label\ttext\n7\tw\n")).train) == 50
    with pytest.raises(ValueError, match=r"has classes, but .* has tags"):
        read_task(train, write("b.conll", "a O\n"))
    with pytest.raises(ValueError, match="two different labels"):
        read_task(write("c.conll", "a O\n\nb O\n"), None)


def test_no_label_is_wholly_held_out(write):
    with pytest.warns(UserWarning, match="too small to hold examples out"):
        assert read_task(write("a.tsv", "label\ttext\nx\ta\ny\tb\n"), None).labels() == ["x", "y"]


SCHEMES = {  # the prefixes of a single token, and of a first, an inner and a last one
    "IOB2": "BBII",
    "BIOES": "SBIE",
    "BILOU": "UBIL",
    "BMEWO": "WBME",
    "IOE2": "EIIE",
}


@pytest.mark.parametrize("scheme", SCHEMES)
@given(st.lists(st.tuples(st.sampled_from(["O", "A", "B-C"]), st.integers(1, 4))))
def test_any_spans_survive_each_scheme(scheme, runs):
    (single, first, inner, last), tags, wanted = SCHEMES[scheme], [], []
    for label, size in runs:
        if label != "O":
            wanted.append((label, range(len(tags), len(tags) + size)))
        prefixes = single if size == 1 else first + inner * (size - 2) + last
        tags += ["O" if label == "O" else f"{prefix}-{label}" for prefix in prefixes]
    assert spans_of(SPANS, tags) == wanted
    untyped = [("span", tokens) for _, tokens in wanted]
    assert spans_of(SPANS, [tag[0] for tag in tags]) == untyped


def test_plain_labels_mark_runs():
    found = spans_of(RUNS, ["B", "B", "LOC", "O", "LOC"])
    assert found == [("B", range(2)), ("LOC", range(2, 3)), ("LOC", range(4, 5))]
    assert spans_of(TAGS, ["B-A"]) == []


@pytest.mark.parametrize("right", ["B-A I-A B-A O B-B", "B_A L_A U_A O U_B", "I-A I-A B-A O I-B"])
def test_spans_score_alike_in_each_scheme(right):
    examples = [Example(list("abcde"), right.split(), [])]
    assert report(SPANS, examples, [["B-A", "E-A", "B-A", "O", "S-B"]])["score"] == 1
    # One of the two that are found is right, and so is one of the three that are there.
    found = report(SPANS, examples, [["B-A", "I-A", "I-A", "O", "I-B"]])
    assert (found["metric"], found["score"]) == ("span F1", pytest.approx(0.4))
    rows = {name: list(x.values()) for name, x in found["classes"].items()}
    assert rows == {"A": [0, 0, 0, 2], "B": [1, 1, 1, 1]}


def test_accuracy_counts_tokens():
    examples = [Example([], list("aaa"), []), Example([], ["b"], [])]
    found = report(TAGS, examples, [list("aaa"), ["a"]])
    assert found["score"] == 0.75
    assert found["classes"] == {
        "a": {"precision": 0.75, "recall": 1, "f1": pytest.approx(6 / 7), "support": 3},
        "b": {"precision": 0, "recall": 0, "f1": 0, "support": 1},
    }
