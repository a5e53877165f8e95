"""How much a client may send or hold. docs/limits.md states each figure."""

MAX_FRAME_BYTES = 1 << 20
MAX_CONNECT_BYTES = 1 << 16
MAX_HOOK_BYTES = 1 << 18
MAX_NESTING = 64
MAX_ID_CHARACTERS = 1024
MAX_BUFFERED_BYTES = 16 << 20
MAX_CALLS_AT_ONCE = 32

MAX_HANDSHAKES_PER_CLIENT = 32
# Half of the 1,024 open files that a process usually gets, so that channels can still connect.
MAX_STRANGERS = 512

HANDSHAKE_SECONDS = 15.0
TICK_SECONDS = 30.0
# Longer than the minute for which proxies keep a connection, so that it is they who close it.
IDLE_SECONDS = 75.0

# How long work under way is waited for. Longer than a responder's default timeout.
DEFERRAL_SECONDS = 300.0
# The same when the process ends: under the 10 s after which `docker stop` kills.
STOP_SECONDS = 8.0
# For a client to read its last answers.
CLOSE_SECONDS = 2.0
RETRY_SOON = {"Retry-After": "2"}
