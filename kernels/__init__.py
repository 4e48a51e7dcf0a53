"""The Triton kernels, installed as `flash_elmo.kernels`.

Every matrix is contiguous, starts at a multiple of 16 bytes, and is padded with zeros to a
multiple of `tiles.PADDING` columns. No size is a compile-time constant. So the same few binaries
serve every model and batch, and they are the ones that the first-use check runs.
"""
