"""How large an input may be. docs/reference.md states each of these."""

TEXT_CHARACTERS = 100_000
NAME_CHARACTERS = 200
DOCUMENT_BYTES = 1 << 20
DOCUMENT_DEPTH = 32
FILTER_DEPTH = 16
FILTER_TESTS = 256
PAYLOAD_BYTES = 512 << 20
RESULTS = 100_000
NEAREST_RESULTS = 10_000_000
TAGS = 100
# Base64 makes the largest payload a third longer.
EXPORT_LINE_BYTES = 768 << 20
