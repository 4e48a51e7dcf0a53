import csv
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.transfer.labelled import CLASSES, SPANS, TAGS, Example, read_labelled
from flash_elmo.transfer.tasks import entities, read_task, score

CONLLU = "".join(
    f"{row}\t_\t_\t_\t_\t_\t_\n" for row in ["1-2\tdon't\t_\t_", "1\tdo\t_\tAUX", "2\tn't\t_\tPART"]
)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


def read(path):
    kind, examples = read_labelled(path)
    return kind, [(" ".join(x.tokens), " ".join(x.labels)) for x in examples]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.tsv", 'label\ttext\nx\t" a , b "\ny z\tc\n'),
        ("a.TSV.gz", '\ufeff\r\n\tText \tLABEL\r\n0\t" a , b "\tx\r\n\t\t\r\n1\tc\ty z\t'),
        ("a.tsv", 'label\ttext\nx\t""" a , b """\ny z\tc\n'),
        ("a.tsv", '"label"\t"text"\n"x"\t""" a , b """\n"y z"\t"c"\n'),
        ("a.csv", 'label,text\nx,""" a ,\n b """\n,\ny z, "c"'),
        ("a.csv", 'label\ttext\nx\t""" a , b """\ny z\tc'),
        ("a.csv", 'id;label;text\r\n1;x;""" a , b """\r\n2;y z;c\r\n'),
    ],
)
def test_a_table_as_users_save_it(write, name, text):
    assert read(write(name, text)) == (CLASSES, [('" a , b "', "x"), ("c", "y z")])


@given(st.lists(st.text('a",;\n #', min_size=1).filter(str.strip), min_size=1))
def test_any_text_survives_a_csv(tmp_path, texts):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *((text, "x") for text in texts)])
    assert [x.tokens for x in read_labelled(tmp_path / "a.csv")[1]] == [x.split() for x in texts]


@pytest.mark.parametrize(
    "text",
    [
        "Ann\tB-PER\n#\tO\n\nRome\tB-LOC",
        "\ufeff-DOCSTART- -X- O\r\n\r\nAnn NNP  B-PER\r\n# SYM O \r\n\t\r\n\r\nRome NNP B-LOC\r\n",
        "# id = 1\nAnn B-PER\n# O\n\n# id = 2\nRome B-LOC\n\n",
    ],
)
def test_conll_as_users_save_it(write, text):
    assert read(write("a.txt", text)) == (SPANS, [("Ann #", "B-PER O"), ("Rome", "B-LOC")])


def test_tags_that_are_not_spans(write):
    assert read(write("a.conllu", "# text = don't\n" + CONLLU)) == (TAGS, [("do n't", "AUX PART")])
    assert read(write("a.conll", "a n\nb N\nc O\n")) == (TAGS, [("a b c", "n N O")])


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.tsv", "x\ta b\n", "line 1, must name the columns"),
        ("a.tsv", "label\ttext\ttext\n", "line 1, must name the columns"),
        ("a.tsv", "label\ttext\n\nx\n", "line 3, has no text"),
        ("a.tsv", "label\ttext\n\ta\n", "line 2, has no label"),
        ("a.tsv", "label\ttext\nx\ta\nlabel\ttext\n", "line 3, repeats the header"),
        ("a.tsv", "label\ttext\nyes\ta\nYes\tb\n", "line 3, has the label 'Yes'"),
        ("a.tsv", "label\ttext\n", "has no examples"),
        ("a.csv", 'label,text\nx,"a\nb"\nx,a, b\n', "line 4, has more fields"),
        ("a.csv", 'label,text\nx,"a\nx,b\n', "line 2, is not valid CSV"),
        ("a.conll", "a O\nb\n", "line 2, has 1 columns where 2"),
        ("a.conll", "a O\n\nNew York B-LOC\n", "line 3, has 3 columns where 2"),
        ("a.conll", "a O\nb B-X\nc U-X\n", "line 3, has the tag 'U-X'"),
        ("a.conll", "a O\nb o\n", "line 2, has the tag 'o'"),
        ("a.conll", "a B-PER\nb I-per\n", "line 2, has the label 'per'"),
        ("a.conll", CONLLU, "line 1, looks like CoNLL-U"),
        ("a.conllu", CONLLU.replace("PART", "_"), "line 3, has no UPOS"),
    ],
)
def test_a_bad_row_is_named(write, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_labelled(write(name, text))


def test_a_tenth_is_held_out_unless_there_is_a_development_file(write):
    train = write("a.tsv", "label\ttext\n" + "".join(f"{i % 2}\tw{i}\n" for i in range(50)))
    task = read_task(train, None)
    assert len(task.dev) == 5 and len({x.tokens[0] for x in task.train + task.dev}) == 50
    with pytest.warns(UserWarning, match=r"lacks: \['7'\]"):
        assert len(read_task(train, write("b.tsv", "label\ttext\n7\tw\n")).train) == 50
    with pytest.raises(ValueError, match=r"has classes, but .* has spans"):
        read_task(train, write("b.conll", "a O\n"))
    with pytest.raises(ValueError, match="two different labels"):
        read_task(write("c.conll", "a O\n\nb O\n"), None)


@pytest.mark.parametrize("right", ["B-A I-A B-A O B-B", "B-A E-A S-A O S-B", "I-A I-A B-A O I-B"])
def test_spans_score_alike_in_each_scheme(right):
    example = Example(list("abcde"), right.split(), [])
    assert entities(SPANS, example) == [range(2), range(2, 3), range(4, 5)]
    assert score(SPANS, [example], [["B-A", "E-A", "B-A", "O", "S-B"]]) == 1
    # One of the two that are found is right, and so is one of the three that are there.
    assert score(SPANS, [example], [["B-A", "I-A", "I-A", "O", "I-B"]]) == pytest.approx(0.4)


def test_accuracy_counts_tokens():
    examples = [Example([], list("aaa"), []), Example([], ["b"], [])]
    assert score(TAGS, examples, [list("aaa"), ["a"]]) == 0.75
