"""`make gpu-check`, and the stand-ins on which the Triton backend runs without a GPU."""
