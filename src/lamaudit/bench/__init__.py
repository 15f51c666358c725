"""The fixed suites of ``lamaudit bench``, and how a code is scored on them."""
