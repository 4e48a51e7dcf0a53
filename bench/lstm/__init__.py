"""`make bench-lstm`: `flash_elmo.nn.LSTM` against other LSTMs. README.md has the method."""
