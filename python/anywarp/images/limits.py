"""What a chat may ask for in pictures. All are checked from the files' headers, before any picture is decoded."""

FILE_BYTES = 32 << 20
PIXELS = 64_000_000  # of one picture
CHAT_PICTURES = 100
CHAT_PIXELS = 400_000_000
CHAT_TILE_BYTES = 128 << 20  # after resizing. A chat that would pass this gets smaller tiles, or fewer
