"""What requests may ask of the server, alone and together, and how long a client may keep it waiting."""

# One request.
HEADER_BYTES = 64 << 10
BODY_BYTES = 16 << 20
JSON_DEPTH = 64
JSON_PARTS = 100_000  # arrays, objects and their keys
JSON_ITEMS = 2_000_000  # of all its arrays and objects, such as token ids
JSON_STRINGS = 1_000_000
ANSWERS = 128  # n, times the number of prompts
POOLED_TEXTS = 2048  # to embed or to rerank
POOLED_BYTES = 4 << 20  # of those together. They bound the tokens, which take seconds to count
STOP_STRINGS = 64
STOP_STRING_LENGTH = 256
MESSAGES = 10_000
TOOLS = 256
TOKEN_SETTINGS = 1024  # entries of stop_token_ids, and of logit_bias
TEXT_LENGTH = 8 << 20  # characters that /tokenize and /markdown take, and bytes that /detokenize gives
ECHO_BYTES = 128 << 20  # what a response repeats of its prompts: their text, logprobs and token ids

# Its worker process. Seconds are CPU time, so a busy machine refuses nothing that an idle one takes.
STEP_SECONDS = 0.6  # for each step whose cost need not follow its size: a template, schemas, a grammar, a token's mask
MARKDOWN_SECONDS = 0.8
SECONDS_PER_MESSAGE = 0.001  # for a template, if that is more
SECONDS_PER_TOOL = 0.003  # likewise; the slowest published templates need about half of it for a large tool
PREPARE_SECONDS_PER_MIB = 5.0  # of the body, beyond STEP_SECONDS, for the rest: parsing and tokenizing are linear
PREPARE_BYTES = 256 << 20
PREPARE_BYTES_PER_BYTE = 64  # of the body
IMAGES_SECONDS = 30.0  # to decode and resize all that images/limits.py lets through
IMAGES_MEMORY = 1280 << 20
GRAMMAR_BYTES = 1 << 20  # of its text, with all its schemas but not their descriptions
GRAMMAR_SECONDS_PER_TOOL = 0.006  # to compile it, if that is more than a step; a large tool needs about a third of it
TRYING_SECONDS = 0.5  # for trying tools without `strict` one by one; the others are then loosened
GRAMMAR_MEMORY = 256 << 20

# All requests together. The first SMALL_BYTES of each are not counted, so that short requests always get through.
SMALL_BYTES = 64 << 10
BUFFERED_BYTES = 256 << 20  # bodies not yet prepared, and unsent responses that cost the model nothing
PREPARED_BYTES = 96 << 20  # requests that wait or run, at about 3 bytes a token
TILE_BYTES = 1 << 30  # their resized images. The engine has a second copy
STORED_BYTES = 64 << 20  # of responses that can be continued, for each API key
WORKERS_MEMORY = 2 << 30  # beyond WORKER_MEMORY each
WORKER_MEMORY = 32 << 20  # a worker that has grown more is not used again
SPARE_CONNECTIONS = 2048  # beyond one for each place in the queue
THROUGHPUT_SECONDS = 10.0  # between the log's lines on all of them

# The client's pace.
KEEP_ALIVE_SECONDS = 15.0  # of silence in a stream, before an event that says nothing; agents give up on silent ones
HEADER_SECONDS = 30.0
CLIENT_SECONDS = 60.0  # to send the next part of a body, or to take the next part of a response
BODY_BYTES_PER_SECOND = 64 << 10  # a whole body gets CLIENT_SECONDS, and the time that it takes at this rate
