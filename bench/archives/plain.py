"""The real AllenNLP with its own ELMo, as the oracle and the peer."""

from pathlib import Path

from flash_elmo.compat.real_import import import_allennlp

__all__ = ["import_allennlp", "write_pipeline"]


def write_pipeline(folder: Path) -> None:
    """Predictors ask spaCy for `en_core_web_sm`. Run in `folder`, they get this one of rules."""
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    pipeline.add_pipe("attribute_ruler").add([[{"LOWER": "sold"}]], {"POS": "VERB"})
    pipeline.to_disk(folder / "en_core_web_sm")
