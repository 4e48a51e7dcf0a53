"""Importing this gives the real AllenNLP instead, with flash-elmo's ELMo inside."""

from flash_elmo.compat.real_import import import_allennlp

import_allennlp()

from flash_elmo.compat.real_elmo import replace_elmo  # noqa: E402

replace_elmo()
