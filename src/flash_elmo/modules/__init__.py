"""AllenNLP's inner modules. They hold its parameters under its names, and run on the engine."""
