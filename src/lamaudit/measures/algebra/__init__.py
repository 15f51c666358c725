"""The algebraic errors, and the paper's diagnostics of them."""
