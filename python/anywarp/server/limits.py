"""What one request may ask of the server, and how long a client may keep it waiting."""

BODY_BYTES = 16 << 20
JSON_DEPTH = 64
JSON_PARTS = 100_000  # arrays, objects and their keys
ANSWERS = 128  # n, times the number of prompts
STOP_STRINGS = 64
STOP_STRING_LENGTH = 256
TOOLS = 256
CLIENT_SECONDS = 60.0  # to send the next part of a body, or to take the next part of a response
