"""A model's files: finding, downloading, checking, reading and writing them."""
