"""Every bound on connections and channels. `docs/network.md` says what happens at each."""

WINDOW_BYTES = 2 << 20
"""How far a sender may run ahead of its reader. Both ends assume it, so it is part of the muxer's version."""

SEND_QUEUE_BYTES = 256 << 10
SMALL_BYTES = 16 << 10
"""A stream with no more than this to send goes ahead of the others."""

CONTROL_QUEUE_BYTES = 1 << 20
CONNECTION_BUFFER_BYTES = 64 << 20
HOST_BUFFER_BYTES = 128 << 20

STREAMS_PER_CONNECTION = 512
"""In each direction."""

HANDLERS_PER_HOST = 16_384
INBOUND_CONNECTIONS = 4096
INBOUND_HANDSHAKES = 512
HANDSHAKE_BYTES = 8 << 10

CONNECT_TIMEOUT_S = 4.0
HANDSHAKE_TIMEOUT_S = 8.0
KEEP_ALIVE_S = 5.0
SILENCE_S = 15.0

STALL_S = 30.0
PROGRESS_BYTES = 64 << 10
"""Moving less than this counts as not moving, so that a trickle can't hold a buffer for ever."""

GOODBYE_S = 0.5
