"""How large an input may be. docs/limits.md states each of these."""

TEXT_CHARACTERS = 100_000
NAME_CHARACTERS = 200
DOCUMENT_BYTES = 1 << 20
DOCUMENT_DEPTH = 32
FILTER_DEPTH = 12
FILTER_TESTS = 256
PAYLOAD_BYTES = 512 << 20
PAYLOAD_CONTAINERS = 1_000_000
# Of an episode in parts, for a `get` without keys.
GET_BYTES = 2 << 30
RESULTS = 100_000
NEAREST_RESULTS = 10_000_000
PATHS = 256
TABLE_CELLS = 100_000_000
ESTIMATE_TARGETS = 20_000
ESTIMATE_HORIZON = 1_000
MOTION_STEPS = 5_000
TAGS = 100
REPLACED = 100
DETECTIONS = 10_000
# A thing's name and its id must fit in a key.
THING_CHARACTERS = 64
# Base64 makes the largest payload a third longer.
EXPORT_LINE_BYTES = 768 << 20
