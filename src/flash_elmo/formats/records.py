"""What every reader gives."""

from ..files.lines import Record

__all__ = ["Record"]
