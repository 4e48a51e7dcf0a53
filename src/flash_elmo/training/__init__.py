"""Trains the bidirectional language model. `flash-elmo train` is the way in."""
