import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.formats.conll import conll_lines
from flash_elmo.formats.inputs import Input

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CONLLU = "".join(
    f"{row}\t_\t_\t_\t_\t_\n"
    for row in ["1-2\tdon't\t_\t_\t_", "1\tdo\t_\tAUX\tVB", "2\tn't\t_\tPART\tRB"]
)


def read(source):
    return [(" ".join(x.tokens), " ".join(x.labels)) for x in source.examples()]


@pytest.mark.parametrize(
    "name, text, options",
    [
        ("a.tsv", 'label\ttext\n1\t" a , b "\né\tc\n', {}),
        ("a.TSV", '\ufeff\r\n\tText \tLABEL\r\n0\t" a , b "\t1\r\n\t\t\r\n1\tc\te\u0301\t', {}),
        ("a.tsv", 'label\ttext\n1\t""" a ,\n\nb """\né\tc\n', {}),
        ("a.tsv", '"label"\t"text"\n"1"\t""" a , b """\n"é"\t"c"\n', {}),
        ("a.tsv", '1\t" a , b "\né\tc\n', {"text_column": "2", "label_column": "1"}),
        ("a.csv", 'label,text\n1,""" a ,\n b """\n,\né, "c"', {}),
        ("a.csv", 'label\ttext\n1\t""" a , b """\né\tc', {}),
        ("a.csv", '\r\nid;label;text\r\n1;1;""" a , b """\r\n2;é;c\r\n', {}),
        ("a.csv", 'sep=|\r\nlabel|text\r\n1|""" a , b """\r\né|c\r\n', {}),
        (
            "a.txt",
            'y,x\n1,""" a , b """\né,c',
            {"format": "csv", "text_column": "x", "label_column": "Y"},
        ),
        ("a.jsonl", '{"text": "\\" a , b \\"", "label": 1}\n{"Tokens": ["c"], "label": "é"}', {}),
        ("a.txt", '__label__1 " a , b "\n\nc __label__é', {"format": "fasttext"}),
    ],
)
def test_classes_as_users_save_them(source, name, text, options):
    assert read(source(name, text, **options)) == [('" a , b "', "1"), ("c", "é")]


@given(st.lists(st.text('a",;\n #', min_size=1).filter(str.strip), min_size=1))
def test_any_text_survives_a_spreadsheet(tmp_path, texts):
    for name, delimiter in ("a.csv", ","), ("a.tsv", "\t"):
        for order in (1, -1):
            with (tmp_path / name).open("w", newline="") as file:
                rows = [("text", "label"), *((text, "x") for text in texts)]
                csv.writer(file, delimiter=delimiter).writerows(row[::order] for row in rows)
            assert [x.tokens for x in Input(tmp_path / name).examples()] == [
                x.split() for x in texts
            ]


@pytest.mark.parametrize("proof", ["dull\tfilm", "dull\nfilm", "a\tb\tc\nd", 'a "dull" film'])
@pytest.mark.parametrize("before", [0, 1500])
def test_one_cell_shows_that_all_the_quotes_are_a_spreadsheets(source, proof, before):
    texts = ["fine"] * before + ["good, long film", proof, " spaced", "well, no"]
    cells = [x if x.strip().isalpha() else '"' + x.replace('"', '""') + '"' for x in texts]
    file = source("a.tsv", "text\tlabel\r\n" + "".join(f"{x}\tpos\r\n" for x in cells))
    assert [x.text for x in file.examples()] == texts


def test_a_sample_may_end_inside_a_cell(source):
    file = source("a.tsv", 'text\tlabel\n"a, b"\tx\n' + '"c\nd"\tx\n' * 600)
    assert [x.text for x in file.examples()] == ["a, b"] + ["c\nd"] * 600


@pytest.mark.parametrize(
    "text, as_corpus, as_spreadsheet",
    [
        ('text\tid\n"a, b"\t1\nc\t2\n', ['"a, b"', "c"], ["a, b", "c"]),
        ('text\n"a\nb"\nc, d\n', ['"a', 'b"', "c, d"], ["a\nb", "c, d"]),
        ('text\tid\n"a\t1\nb"\t2\n', ['"a', 'b"'], ["a\t1\nb"]),
    ],
)
def test_quotes_that_may_be_either_stay_with_a_warning(source, text, as_corpus, as_spreadsheet):
    with pytest.warns(UserWarning, match="from line 2, are being read as text.*--input-format csv"):
        assert [x.text for x in source("a.tsv", text).records()] == as_corpus
    assert [x.text for x in source("a.tsv", text, format="csv").records()] == as_spreadsheet


def test_one_column_whose_quotes_are_surely_a_spreadsheets(source):
    file = source("a.tsv", 'text\n"a\nb"\n"c ""d"""\n')
    assert [x.text for x in file.records()] == ["a\nb", 'c "d"']


def test_a_corpus_keeps_quotes_that_enclose_a_cell(source):
    texts = ['"Go, now"', 'He said "no".', '"a', 'b"']
    file = source("a.tsv", "text\tlabel\n" + "".join(f"{x}\tpos\n" for x in texts))
    assert [x.text for x in file.examples()] == texts


def test_a_csv_cell_may_be_as_long_as_a_line(source):
    long = "word,\n" * 30_000
    assert [x.text for x in source("a.csv", f'text\n"{long}"\nb\n').records()] == [long, "b"]
    with pytest.raises(ValueError, match="line 3, starts a row of over 1,000,000 characters"):
        list(source("a.csv", f'text\nb\n"{long * 6}"\n').records())


@pytest.mark.parametrize(
    "comment, row",
    [
        ("# id 0a1b-22\tdomain=en", "{} _ _ O"),
        ("# id 7", "{} _ NOUN"),
        ("# id first\tdomain=en", "{} _ _ B-X"),
        ("# the news", "{} NN B-X"),
        ("# the news", "{}\tlemma\tNOUN"),
    ],
)
def test_a_comment_as_wide_as_the_tokens_is_no_token(source, comment, row):
    text = "\n".join([comment, row.format("ada"), "", comment, *map(row.format, "#a#")])
    file = source("a.conll", text)
    assert [x.tokens for x in file.examples()] == [["ada"], ["#", "a", "#"]]
    assert list(file.sentences()) == [["ada"], ["#", "a", "#"]]


@given(
    st.lists(st.sampled_from(["Ha Noi", "a b c", "\u3000", "\xa0", "10\xa0000", "x"])),
    st.sampled_from(["{}\tO\n", "{} \t\tNN\tO \r\n"]),
)
def test_between_tabs_a_token_may_hold_any_space(tmp_path, tokens, row):
    tokens = [*tokens, "Hue"]
    (tmp_path / "a.conll").write_bytes("".join(map(row.format, tokens)).encode())
    (found,) = Input(tmp_path / "a.conll").examples()
    assert (found.tokens, found.labels) == (tokens, ["O"] * len(tokens))


@pytest.mark.parametrize(
    "name, text, tokens",
    [
        ("a.conll", "Ada NNP\tO\nleft VBD\tO\n", ["Ada", "left"]),
        ("a.conll", "Ada\tO\nleft O\xa0\n\u3000\n", ["Ada", "left"]),
        ("a.conll", "\u3000 O\nleft O\n", ["\u3000", "left"]),
        ("a.jsonl", '{"tokens": ["\u3000", "left"], "tags": ["O", "O"]}', ["\u3000", "left"]),
    ],
)
def test_other_mixtures_of_white_space(source, name, text, tokens):
    assert [(x.tokens, x.labels) for x in source(name, text).examples()] == [(tokens, ["O", "O"])]


def test_a_corpus_keeps_its_lone_quotes(source):
    found = read(source("a.tsv", 'label\ttext\nx\t" a\n\ny\tb "\nx\t"c\n'))
    assert found == [('" a', "x"), ('b "', "y"), ('"c', "x")]


@pytest.mark.parametrize(
    "name, text, options",
    [
        ("a.txt", "Ann\tB-PER\n#\tO\n\nRome\tB-LOC", {}),
        (
            "a",
            "\ufeff-DOCSTART- -X- O\r\n\r\nAnn NNP  B-PER\r\n"
            "# SYM O \r\n\t\r\n\r\nRome NNP B-LOC\r\n",
            {},
        ),
        ("a.conll", "# id = 1\nAnn B-PER\n# O\n\n# from the news\nRome B-LOC\n\n", {}),
        ("a.conll", "1 Ann B-PER\n2 # O\n\n1 Rome B-LOC", {"text_column": "2"}),
        ("a.conll", "B-PER Ann\nO #\n\nB-LOC Rome", {"text_column": "2", "label_column": "1"}),
        (
            "a.jsonl",
            '{"text": "Ann#", "tokens": ["Ann", "#"], "tags": ["B-PER", "O"]}\n'
            '{"tokens": ["Rome"], "tags": ["B-LOC"]}',
            {},
        ),
    ],
)
def test_tags_as_users_save_them(source, name, text, options):
    assert read(source(name, text, **options)) == [("Ann #", "B-PER O"), ("Rome", "B-LOC")]


def test_any_column_of_a_treebank(source):
    assert read(source("a.conllu", CONLLU)) == [("do n't", "AUX PART")]
    assert read(source("a.conllu", CONLLU, label_column="XPOS")) == [("do n't", "VB RB")]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.tsv", "x\ta b\n", "line 1, must name the column 'text'.*--text-column"),
        ("a.tsv", "y\ttext\n", "line 1, must name the column 'label'.*--label-column"),
        ("a.tsv", "label\ttext\ttext\n", "line 1, must name the column 'text' once"),
        ("a.tsv", "label\ttext\n\nx\n", "line 3, has no text"),
        ("a.tsv", "label\ttext\n\ta\n", "line 2, has no label"),
        ("a.tsv", "label\ttext\nx\ta\nlabel\ttext\n", "line 3, repeats the header"),
        ("a.csv", 'label,text\nx,"a\nb"\nx,a, b\n', "line 4, has more fields"),
        ("a.csv", 'sep=,\nlabel,text\nx,"a\nx,b\n', "line 3, is not valid CSV"),
        ("a.conll", "a O\nb\n", "line 2, has 1 columns where 2"),
        ("a.conll", "a\tO\n \tO\n", "line 2, has a blank token"),
        ("a.tsv", 'text\tlabel\na"\tx\n"b\tc"\tx\n', "line 3, has more .*--input-format csv"),
        ("a.conll", "a\nb\n", "line 1, has 1 columns where 2"),
        ("a.conll", "a O\n\nNew York B-LOC\n", "line 3, has 3 columns where 2"),
        ("a.conll", "1 Ada B-PER\n2 left O\n\n1 Go O\n", "line 1, starts with.*--text-column 2"),
        ("a.conllu", CONLLU.replace("PART", "_"), "line 3, has no UPOS"),
        ("a.txt", "__label__pos fine\n__label__neg dull\n", "--input-format fasttext"),
        ("a.json", '{"text": "a", "label": "b"}\n', "--input-format jsonl"),
        ("a.jsonl", '{"text": "a", "label": ["b", "c"]}', "line 1, has a list of labels"),
        ("a.jsonl", '{"text": "a", "label": null}', "line 1, has no label"),
        ("a.jsonl", '{"tokens": ["a"], "tags": ["b", "c"]}', "line 1, has 1 tokens, but 2 tags"),
    ],
)
def test_a_bad_row_is_named(source, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(source(name, text))


def test_a_fasttext_line_has_one_label(source):
    file = source("a.txt", "__label__a __label__b text\n", format="fasttext")
    assert list(file.sentences()) == [["text"]]
    with pytest.raises(ValueError, match="line 1, has 2 labels"):
        read(file)


def test_the_words_are_not_their_own_tags(source):
    with pytest.raises(ValueError, match="cannot hold both"):
        read(source("a.conll", "O a\n", text_column="2"))


@pytest.mark.parametrize(
    "name, text, wanted",
    [
        ("a.conll", "-DOCSTART- O\n\na O\nb O\n", "-DOCSTART- O\n\na\tO\tX\nb\tO\tY\n"),
        ("a.txt", "a b\n", "a\tX\nb\tY\n"),
        ("a.conllu", "# id\n" + CONLLU, "# id\n" + CONLLU.replace("AUX", "X").replace("PART", "Y")),
    ],
)
def test_tags_are_written_back_as_conll(source, name, text, wanted):
    [record] = source(name, text).records()
    assert "\n".join(conll_lines(record, ["X", "Y"])) == wanted
