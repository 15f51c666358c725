"""Benchmarks: where demonstrations come from, and where policies are rolled out."""
