"""Top-level modules under other projects' names. `install()` puts this folder on the path."""
