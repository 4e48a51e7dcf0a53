"""Task models that were built on ELMo, on the real AllenNLP."""
