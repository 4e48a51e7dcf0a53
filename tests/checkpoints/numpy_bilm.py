"""What bilm-tf's graph computes, in NumPy, straight from the options and the file's arrays.

It shares nothing with the package: a part that the graph leaves out is left out here too.
"""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def clip(x, limit):
    return x if limit is None else np.clip(x, -limit, limit)


def word_vector(body, options, arrays):
    cnn = options["char_cnn"]
    size = cnn["max_characters_per_token"]
    ids = [258, *body[: size - 2], 259]
    characters = arrays["char_embed"][ids + [260] * (size - len(ids))]
    pooled = []
    for i, (span, _) in enumerate(cnn["filters"]):
        windows = [characters[at : at + span] for at in range(size - span + 1)]
        responses = np.einsum("wsc,scf->wf", windows, arrays[f"CNN/W_cnn_{i}"][0])
        pooled.append((responses + arrays[f"CNN/b_cnn_{i}"]).max(axis=0))
    x = np.concatenate(pooled)
    x = np.tanh(x) if cnn["activation"] == "tanh" else np.maximum(x, 0)
    for k in range(cnn.get("n_highway") or 0):
        gate, transform = (
            x @ arrays[f"CNN_high_{k}/W_{part}"] + arrays[f"CNN_high_{k}/b_{part}"]
            for part in ("carry", "transform")
        )
        x = sigmoid(gate) * np.maximum(transform, 0) + (1 - sigmoid(gate)) * x
    if len(x) != options["lstm"]["projection_dim"]:
        x = x @ arrays["CNN_proj/W_proj"] + arrays["CNN_proj/b_proj"]
    return x


def lstm(inputs, lstm_options, arrays, scope):
    cells, width = lstm_options["dim"], lstm_options["projection_dim"]
    h, c, outputs = np.zeros(width), np.zeros(cells), []
    for x in inputs:
        i, j, f, o = np.split(np.r_[x, h] @ arrays[f"{scope}/W_0"] + arrays[f"{scope}/B"], 4)
        c = clip(sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j), lstm_options.get("cell_clip"))
        h = sigmoid(o) * np.tanh(c)
        if width < cells:
            h = clip(h @ arrays[f"{scope}/W_P_0"], lstm_options.get("proj_clip"))
        outputs.append(h)
    return np.array(outputs)


def embed(sentence, options, arrays):
    """(layers, tokens, 2 * width), from a zero state."""
    arrays = {name: np.float64(array) for name, array in arrays.items()}
    bodies = [[256], *(token.encode() for token in sentence), [257]]
    words = np.array([word_vector(body, options, arrays) for body in bodies])
    halves = []
    for direction, step in enumerate((1, -1)):
        layers = [words[::step]]
        for depth in range(options["lstm"].get("n_layers", 1)):
            scope = f"RNN_{direction}/RNN/MultiRNNCell/Cell{depth}/LSTMCell"
            y = lstm(layers[-1], options["lstm"], arrays, scope)
            skips = depth > 0 and options["lstm"].get("use_skip_connections")
            layers.append(y + layers[-1] if skips else y)
        halves.append(np.array(layers)[:, ::step])
    return np.concatenate(halves, axis=2)[:, 1:-1]
