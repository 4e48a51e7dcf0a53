"""Runs one model on one device: all the work around the layers, which every backend shares."""

from .core import Engine

__all__ = ["Engine"]
