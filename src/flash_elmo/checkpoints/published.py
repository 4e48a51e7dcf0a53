"""Published models by name, at the addresses that their authors gave. None is confirmed."""

from typing import NamedTuple

_ALLENAI = "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo"
_PORTUGUESE = f"{_ALLENAI}/contributed/pt"
_PUBMED = f"{_ALLENAI}/contributed/pubmed/elmo_2x4096_512_2048cnn_2xhighway"


class Checksum(NamedTuple):
    algorithm: str
    value: str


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

# Of each model's options and weights. SeqVec's are Kipoi's, and the German ones are its authors'.
_SUMS = {
    "seqvec": (
        Checksum("md5", "cede355187778de3ac302a83c761f5f9"),
        Checksum("md5", "0249d59249a50b43b79f641ff2ba7e88"),
    ),
    "german": (
        Checksum("sha1", "04afb8bc77acf5e65633ced2efc1e91d05332e89"),
        Checksum("sha1", "9084adab3eefaed4f07da7331217fcb873417add"),
    ),
}
SUMS = {url: one for name in _SUMS for url, one in zip(MODELS[name], _SUMS[name], strict=True)}
SUMS_IN_MIRRORS = {url: _SUMS[name] for name in MIRRORS for url in MIRRORS[name]}

# The models whose options are known to hold the values in assumed.py.
WITH_USUAL_OPTIONS = ("original", "5.5B", "medium", "small", "seqvec")


def name_of(given: object) -> str | None:
    """The published name that this is, in any letter case."""
    is_text = isinstance(given, str)
    return next((name for name in MODELS if is_text and name.lower() == str(given).lower()), None)


def has_usual_options(options_file: str) -> bool:
    """The English models' files are known by their names alone, since they are on many hosts."""
    urls = [MODELS[name][0] for name in WITH_USUAL_OPTIONS]
    names = {url.rpartition("/")[2] for url in urls} - {"options.json"}
    file_name = options_file.partition("?")[0].replace("\\", "/").rpartition("/")[2]
    return options_file in urls or file_name in names
