"""The audit's tables and figures, as functions of stored results."""
