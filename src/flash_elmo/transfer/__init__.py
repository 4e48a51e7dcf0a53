"""Task models on top of the biLM, for `flash-elmo fit` and `predict`. The core never imports it."""
