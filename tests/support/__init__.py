"""Helpers of the stack tests, the drills and the benchmark."""
