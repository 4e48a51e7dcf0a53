"""Reads text files, and writes files that appear whole or not at all."""
