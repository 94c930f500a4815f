"""What a tile program is made of, and what can be told from it. Nothing here knows Python's syntax or a card."""
