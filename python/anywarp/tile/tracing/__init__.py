"""Runs a function's Python, and gathers the statements of a program."""
