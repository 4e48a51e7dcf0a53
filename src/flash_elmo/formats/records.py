"""What every reader gives."""

from ..files.lines import MAX_TOKENS, Record, check_length

__all__ = ["MAX_TOKENS", "Record", "check_length"]
