"""The OpenAI-compatible server. docs/server.md describes what it takes and gives."""
