"""`make bench-lstm`: `flash_elmo.nn.LSTM` against other LSTMs. docs/lstm.md has the method."""
