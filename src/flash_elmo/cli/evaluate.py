"""Score a model that `fit` made on a labelled file."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass
