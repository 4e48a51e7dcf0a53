"""Whether the vectors help on real tasks: `python -m bench.transfer DATA`."""
