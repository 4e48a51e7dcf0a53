"""The parts of `make bench`. Each file is one section of bench/README.md: see bench/rows.py."""
