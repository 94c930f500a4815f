"""Writes the C++ of a planned kernel."""
