"""Benchmarks, and the peers that they and the tests compare against."""
