"""How far each precision may be from the reference, and the checks of kernels at first use."""
