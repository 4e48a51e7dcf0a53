"""Published models by name, at the addresses that their authors gave. None is confirmed."""

_ALLENAI = "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo"
_PORTUGUESE = f"{_ALLENAI}/contributed/pt"
_PUBMED = f"{_ALLENAI}/contributed/pubmed/elmo_2x4096_512_2048cnn_2xhighway"


def _pair(
    start: str, options: str = "options.json", weights: str = "weights.hdf5"
) -> tuple[str, str]:
    return start + options, start + weights


def _english(shape: str) -> tuple[str, str]:
    return _pair(f"{_ALLENAI}/{shape}/elmo_{shape}_")


# Each name's options URL and weights URL.
MODELS: dict[str, tuple[str, str]] = {
    "original": _english("2x4096_512_2048cnn_2xhighway"),
    "5.5B": _english("2x4096_512_2048cnn_2xhighway_5.5B"),
    "medium": _english("2x2048_256_2048cnn_1xhighway"),
    "small": _english("2x1024_128_2048cnn_1xhighway"),
    "pubmed": _pair(f"{_PUBMED}_", weights="weights_PubMed_only.hdf5"),
    "portuguese": _pair(f"{_PORTUGUESE}/elmo_pt_"),
    "portuguese-wikipedia": _pair(f"{_PORTUGUESE}/wikipedia/", weights="elmo_pt_weights.hdf5"),
    "portuguese-brwac": _pair(f"{_PORTUGUESE}/brwac/", weights="elmo_pt_weights_dgx1.hdf5"),
    "japanese": _pair("https://exawizardsallenlp.blob.core.windows.net/data/"),
    "german": _pair(
        "https://github.com/t-systems-on-site-services-gmbh/german-elmo-model"
        "/releases/download/files_1/"
    ),
    "basque": _pair("https://schweter.eu/cloud/eu-elmo/"),
    "seqvec": _pair("http://data.bioembeddings.com/public/embeddings/embedding_models/seqvec/"),
}

# Other people's copies of a model's zip, to try in order if its own address fails.
MIRRORS: dict[str, tuple[str, ...]] = {
    "seqvec": (
        "https://lbs.cent.uw.edu.pl/static/files/seqvec.zip",
        "https://web.archive.org/web/20220324054637/https://rostlab.org/~deepppi/seqvec.zip",
    ),
}
