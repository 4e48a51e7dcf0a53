"""The backend for the Triton kernels in kernels/."""

from .backward import TritonBackend as TritonBackend
