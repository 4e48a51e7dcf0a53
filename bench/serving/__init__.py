"""A load test of examples/serve.py."""
