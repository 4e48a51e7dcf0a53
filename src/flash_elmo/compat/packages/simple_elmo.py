"""flash-elmo under simple_elmo's name."""

from flash_elmo.compat import ElmoModel

__all__ = ["ElmoModel"]
