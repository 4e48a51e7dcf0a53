"""`embed` and `score` as jobs that are divided among processes, or over a cluster."""
