"""What requests may ask of the server, alone and together, and how long a client may keep it waiting."""

# One request.
HEADER_BYTES = 64 << 10
BODY_BYTES = 16 << 20
JSON_DEPTH = 64
JSON_PARTS = 100_000  # arrays, objects and their keys
ANSWERS = 128  # n, times the number of prompts
STOP_STRINGS = 64
STOP_STRING_LENGTH = 256
TOOLS = 256
TEXT_LENGTH = 8 << 20  # characters that /tokenize and /markdown take, and bytes that /detokenize gives
ECHO_BYTES = 128 << 20  # what a response repeats of its prompts: their text, logprobs and token ids

# Its worker process. Seconds are CPU time, so a busy machine refuses nothing that an idle one takes.
PREPARE_SECONDS = 0.8  # not counting its grammars
PREPARE_SECONDS_PER_MIB = 5.0  # of the body
PREPARE_BYTES = 256 << 20
PREPARE_BYTES_PER_BYTE = 64  # of the body
GRAMMAR_BYTES = 2 << 20  # of its text, with all its schemas
GRAMMAR_SECONDS = 0.8  # to compile it, and for each token's mask
ALL_GRAMMARS_SECONDS = 5.0  # tools without `strict` may be tried one by one
GRAMMAR_MEMORY = 256 << 20

# All requests together. The first SMALL_BYTES of each are not counted, so that short requests always get through.
SMALL_BYTES = 64 << 10
BUFFERED_BYTES = 256 << 20  # bodies not yet prepared, and unsent responses that cost the model nothing
PREPARED_BYTES = 96 << 20  # requests that wait or run, at about 3 bytes a token
WORKERS_MEMORY = 2 << 30  # beyond WORKER_MEMORY each
WORKER_MEMORY = 32 << 20  # a worker that has grown more is not used again
SPARE_CONNECTIONS = 2048  # beyond one for each place in the queue

# The client's pace.
HEADER_SECONDS = 30.0
CLIENT_SECONDS = 60.0  # to send the next part of a body, or to take the next part of a response
BODY_BYTES_PER_SECOND = 64 << 10  # a whole body gets CLIENT_SECONDS, and the time that it takes at this rate
