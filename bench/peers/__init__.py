"""Other ways to run ELMo."""

from flash_elmo.diagnostics import allennlp_import as allennlp_import
