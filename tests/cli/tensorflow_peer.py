"""A script that has TensorFlow write its own files, through simple_elmo's fork of bilm-tf.

It trains a tiny model, and records what TensorFlow and simple_elmo then compute with it.
"""

import json
import os
import pickle
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # Keras 3 has no LSTMCell with a projection

import numpy as np
import tensorflow.compat.v1 as tf
from simple_elmo import ElmoModel, training
from simple_elmo.data import BidirectionalLMDataset

tf.disable_eager_execution()
options, texts = json.loads(Path("job.json").read_text())
vocabulary = training.load_vocab("trained/vocab.txt", 50)
results = {}

tf.disable_resource_variables()  # training needs those of TensorFlow 1
with tf.Graph().as_default():
    tf.set_random_seed(0)
    data = BidirectionalLMDataset("corpus.txt", vocabulary)
    training.train(options, data, 1, "trained", "logs")
tf.enable_resource_variables()
with tf.Graph().as_default():
    training.dump_weights("trained", "dumped/model.hdf5")
options["char_cnn"]["n_characters"] = 262
Path("dumped/options.json").write_text(json.dumps(options))

with tf.Graph().as_default():
    model = ElmoModel()
    results["loaded"] = model.load(directory="dumped", max_batch_size=3)
    results["attributes"] = [model.batch_size, model.max_chars, model.vector_size, model.n_layers]
    for layers in "all", "top", "average":
        for warmup in True, False:
            results[layers, warmup] = (
                model.get_elmo_vectors(texts, warmup, layers),
                model.get_elmo_vector_average(texts, warmup, layers),
            )
    with tf.Session() as session:  # the same graph and layout as a module's
        session.run(tf.global_variables_initializer())
        outputs = {"layers": model.sentence_embeddings_op["lm_embeddings"]}
        tf.saved_model.simple_save(session, "hub", {"ids": model.sentence_character_ids}, outputs)

with tf.Graph().as_default():
    model = ElmoModel()
    model.load("trained", max_batch_size=1, full=True)
    results["substitutes"] = model.get_elmo_substitutes([" ".join(x) for x in texts], 4, False)

with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as run:
    tokens = texts[0]
    options["char_cnn"]["n_characters"] = 261
    with tf.variable_scope("lm"):
        sizes = {"batch_size": 1, "unroll_steps": len(tokens) + 1}
        network = training.LanguageModel(options | sizes, False)
    tf.train.Saver().restore(run, tf.train.latest_checkpoint("trained"))
    ids, characters = (f(" ".join(tokens)) for f in (vocabulary.encode, vocabulary.encode_chars))
    given = {
        network.tokens_characters: characters[None, :-1],
        network.next_token_id: ids[None, 1:],
        network.tokens_characters_reverse: characters[None, :0:-1],
        network.next_token_id_reverse: ids[None, -2::-1],
    }
    results["scores"] = -np.array(run.run(network.individual_losses, given)) * (len(tokens) + 1)

Path("results.pickle").write_bytes(pickle.dumps(results))
