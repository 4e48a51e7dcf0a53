"""The six tasks of the ELMo paper as AllenNLP configurations, with a few examples of each.

The tagger and BiDAF have their published sizes around whichever biLM they are given.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

_SENTENCE = "Maria said she sold the old mill in Leeds ."
_PASSAGE = "The mill closed in 1921 . Maria bought it , and sold it in Leeds ."
_CONLL_2003 = """Maria NNP B-NP I-PER
left VBD B-VP O
Leeds NNP B-NP I-LOC

Otto NNP B-NP I-PER
Berg NNP I-NP I-PER
sang VBD B-VP O
"""
_CONLL_2012 = """#begin document (d); part 000
d 0 0 Maria NNP (TOP(S(NP*) - - - - * (ARG0*) (0)
d 0 1 sold VBD (VP* sell 01 1 - * (V*) -
d 0 2 her PRP$ (NP* - - - - * (ARG1* (0)
d 0 3 mill NN *)) - - - - * *) -
d 0 4 . . *)) - - - - * * -

d 0 0 She PRP (TOP(S(NP*) - - - - * (ARG0*) (0)
d 0 1 left VBD (VP*) leave 01 1 - * (V*) -
d 0 2 . . *)) - - - - * * -

#end document
"""
_PAIRS = [("Maria sold it .", "It was sold .", "entailment"), ("It rains", "It is dry", "neutral")]
_ANSWER = {"id": "1", "question": "When ?", "answers": [{"text": "1921", "answer_start": 19}]}
_SQUAD = {"data": [{"paragraphs": [{"context": _PASSAGE, "qas": [_ANSWER]}]}]}


class Task(NamedTuple):
    reader: Json
    model: Json
    examples: str  # a training file
    predictor: str
    inputs: list[Json]

    def write(self, folder: Path) -> Path:
        """Write the training file and the configuration, and return the latter."""
        (folder / "data").mkdir(parents=True)
        (examples := folder / "data" / "train.gold_conll").write_text(self.examples)
        indexers = {
            "tokens": {"type": "single_id", "lowercase_tokens": True},
            "elmo": {"type": "elmo_characters"},
        }
        if "characters" in self.model["text_field_embedder"]["token_embedders"]:
            indexers["characters"] = {"type": "characters", "min_padding_length": 5}
        data = str(examples.parent if self.reader["type"] == "srl" else examples)
        config = {
            "dataset_reader": {**self.reader, "token_indexers": indexers},
            "train_data_path": data,
            "validation_data_path": data,
            "model": self.model,
            "data_loader": {"batch_size": 2},
            "trainer": {
                "num_epochs": 2,
                "optimizer": {"type": "adam"},
                "learning_rate_scheduler": {"type": "reduce_on_plateau", "factor": 0.5},
                "grad_norm": 5.0,
                "cuda_device": -1,
            },
        }
        (file := folder / "config.json").write_text(json.dumps(config))
        return file


def _lstm(inputs: int, size: int, layers: int = 1) -> Json:
    sizes = {"input_size": inputs, "hidden_size": size, "num_layers": layers}
    return {"type": "lstm", "bidirectional": True, **sizes}


def _dense(inputs: int, size: int, activation: str = "relu") -> Json:
    return {"input_dim": inputs, "num_layers": 1, "hidden_dims": size, "activations": activation}


def _embedder(elmo: Json | None, words: int, characters: int = 0, span: int = 3) -> Json:
    parts: Json = {"tokens": {"type": "embedding", "embedding_dim": words}}
    if elmo:
        parts["elmo"] = {"type": "elmo_token_embedder", "dropout": 0.1, **elmo}
    if characters:
        cnn = {"embedding_dim": 16, "num_filters": characters, "ngram_filter_sizes": [span]}
        parts["characters"] = {
            "type": "character_encoding",
            "embedding": {"embedding_dim": 16, "vocab_namespace": "token_characters"},
            "encoder": {"type": "cnn", **cnn},
        }
    return {"token_embedders": parts}


def tasks(options_file: Path, weight_file: Path) -> dict[str, Task]:
    elmo = {"options_file": str(options_file), "weight_file": str(weight_file)}
    width = 2 * json.loads(options_file.read_text())["lstm"]["projection_dim"]
    sentences = [{"sentence": _SENTENCE}, {"sentence": "Otto sold nothing"}]
    tagger = {
        "type": "crf_tagger",
        "label_encoding": "BIOUL",
        "text_field_embedder": _embedder(elmo, 50, 128),
        "encoder": _lstm(width + 178, 200, 2),
    }
    bidaf = {
        "type": "bidaf",
        "text_field_embedder": _embedder(elmo, 100, 100, span=5),
        "num_highway_layers": 2,
        "phrase_layer": _lstm(width + 200, 100),
        "matrix_attention": {
            "type": "linear",
            "combination": "x,y,x*y",
            "tensor_1_dim": 200,
            "tensor_2_dim": 200,
        },
        "modeling_layer": _lstm(800, 100, 2),
        "span_end_encoder": _lstm(1400, 100),
    }
    esim = {
        "type": "esim",
        "text_field_embedder": _embedder(elmo | {"do_layer_norm": True}, 4),
        "encoder": _lstm(width + 4, 8),
        "matrix_attention": {"type": "dot_product"},
        "projection_feedforward": _dense(64, 8),
        "inference_encoder": _lstm(8, 8),
        "output_feedforward": _dense(64, 8, "tanh"),
        "output_logit": _dense(8, 2, "linear"),
    }
    roles = {
        "type": "srl",
        "text_field_embedder": _embedder(elmo | {"requires_grad": True, "dropout": 0.0}, 4),
        "encoder": {
            "type": "alternating_lstm",
            "input_size": width + 8,
            "hidden_size": 8,
            "num_layers": 2,
        },
        "binary_feature_dim": 4,
    }
    coreference = {
        "type": "coref",
        "text_field_embedder": _embedder(elmo | {"projection_dim": 12}, 4),
        "context_layer": _lstm(16, 8),
        "mention_feedforward": _dense(52, 8, "tanh"),
        "antecedent_feedforward": _dense(160, 8, "tanh"),
        "feature_size": 4,
        "max_span_width": 3,
        "spans_per_word": 0.6,
        "max_antecedents": 10,
    }
    classifier = {
        "type": "bcn",
        "text_field_embedder": _embedder(None, 4),
        "embedding_dropout": 0.0,
        "pre_encode_feedforward": _dense(width + 4, 8),
        "encoder": _lstm(8, 4),
        "integrator": _lstm(24, 4),
        "integrator_dropout": 0.0,
        "elmo": elmo | {"num_output_representations": 2},
        "use_input_elmo": True,
        "use_integrator_output_elmo": True,
        "output_layer": _dense(4 * (width + 8), 2, "linear"),
    }
    pairs = [dict(zip(("sentence1", "sentence2", "gold_label"), x, strict=True)) for x in _PAIRS]
    return {
        "tagger": Task(
            {"type": "conll2003", "coding_scheme": "BIOUL"},
            tagger,
            _CONLL_2003,
            "sentence_tagger",
            sentences,
        ),
        "bidaf": Task(
            {"type": "squad"},
            bidaf,
            json.dumps(_SQUAD),
            "reading_comprehension",
            [{"passage": _PASSAGE, "question": x} for x in ("Who bought it ?", "Where ?")],
        ),
        "esim": Task(
            {"type": "snli"},
            esim,
            "\n".join(map(json.dumps, pairs)),
            "textual_entailment",
            [{"premise": _PASSAGE, "hypothesis": x} for x in (_SENTENCE, "It closed")],
        ),
        "roles": Task({"type": "srl"}, roles, _CONLL_2012, "semantic_role_labeling", sentences),
        "coreference": Task(
            {"type": "coref", "max_span_width": 3},
            coreference,
            _CONLL_2012,
            "coreference_resolution",
            [{"document": _PASSAGE}, {"document": _SENTENCE}],
        ),
        "classifier": Task(
            {"type": "sst_tokens"},
            classifier,
            "(4 (2 A) (4 (4 fine) (2 film)))\n(0 (2 So) (0 dull))\n",
            "text_classifier",
            sentences,
        ),
    }
