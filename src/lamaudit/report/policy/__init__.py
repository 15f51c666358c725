"""The tables and figures of a policy study."""
