"""Decides how a program uses one kind of card."""
