"""The kernels as modules

Each figure says how many times faster a lone module of `flash_elmo.nn` predicts than AllenNLP's own
code, in float32 and at the published sizes. The two hold the same weights, are checked for the same
results, and then take turns. The words are the text's first 512 distinct ones. The 32 sentences are
spread evenly over the text, and padded to the longest.
"""

from collections.abc import Iterator
from importlib import import_module

import torch

from bench.rows import Row, Setting, Work, time_ratios
from flash_elmo import batch_to_ids, nn
from flash_elmo.diagnostics import allennlp_import


@torch.no_grad()
def rows(setting: Setting) -> Iterator[Row]:
    def row(label: str, theirs: Work, ours: Work, repeat: int) -> Row:
        torch.testing.assert_close(ours(), theirs(), rtol=1e-4, atol=1e-4)  # This also warms up.
        return Row(label, time_ratios(theirs, ours, repeat * setting.repeat))

    torch.manual_seed(0)
    files = (str(setting.original / name) for name in ("options.json", "weights.hdf5"))
    encoder = allennlp_import.load()._ElmoCharacterEncoder(*files)
    options, sizes = encoder._options["char_cnn"], encoder._options["lstm"]
    words = list(dict.fromkeys(word for sentence in setting.text for word in sentence))[:512]
    ids = batch_to_ids([words])

    conv = nn.CharConv(options["filters"], options["embedding"]["dim"], options["activation"])
    conv.load_state_dict(encoder.state_dict(), strict=False)
    their_highway = type(encoder._highways)(conv.output_dim)
    # AllenNLP has no module for the convolution, so its encoder runs without the later layers. It
    # adds two marks, which our ids get too.
    encoder._highways = encoder._projection = torch.nn.Identity()
    marks = encoder._beginning_of_sentence_characters, encoder._end_of_sentence_characters
    marked = torch.stack([marks[0], *ids[0, :-2], marks[1]])[None]
    yield row(
        "`CharConv`, 512 words",
        lambda: encoder(ids[:, :-2])["token_embedding"],
        lambda: conv(marked),
        repeat=1,
    )

    highway, vectors = nn.Highway(conv.output_dim), conv(ids)[0]
    highway.load_state_dict(their_highway.state_dict())
    yield row(
        "`Highway`, 512 words", lambda: their_highway(vectors), lambda: highway(vectors), repeat=5
    )

    width = sizes["projection_dim"]
    arguments = width, width, sizes["dim"], True, 0.0, sizes["cell_clip"], sizes["proj_clip"]
    their_cells = import_module("allennlp.modules.lstm_cell_with_projection")
    their_cell = their_cells.LstmCellWithProjection(*arguments)
    cell = nn.LstmCellWithProjection(*arguments)
    cell.load_state_dict(their_cell.state_dict())
    sentences = setting.text[:: max(len(setting.text) // 32, 1)][:32]
    lengths = sorted(map(len, sentences), reverse=True)
    inputs = torch.randn(len(lengths), lengths[0], width)
    yield row(
        "`LstmCellWithProjection`, 32 sentences of real lengths",
        lambda: their_cell(inputs, lengths),
        lambda: cell(inputs, lengths),
        repeat=2,
    )
