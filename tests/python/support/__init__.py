"""Models, tokenizers and servers that the tests build for themselves."""
