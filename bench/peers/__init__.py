"""Other ways to run ELMo."""
