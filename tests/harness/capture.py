"""Recording every packet that crosses a `Lan`'s bridge."""

import select
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager

_ALL_PROTOCOLS = 3
_SO_RCVBUFFORCE = 33
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_BUFFER_BYTES = 256 << 20


@contextmanager
def capturing(lan, path):
    """When the block ends, `path` holds the packets back to back. It is an error to have missed one."""
    from tests.harness.programs import spawn  # This file also runs alone, inside the namespace.

    argv = [*lan.switch.prefix, sys.executable, "-P", __file__, path]
    with spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline(), "the capture did not start"
        yield
        missed = int(recorder.communicate()[0])
    assert not missed, f"the capture missed {missed} packets"


def _record(path):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS)) as tap:
        tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
        print("recording", flush=True)
        with open(path, "wb") as file:
            while tap in select.select([tap, sys.stdin], [], [])[0]:
                packet, (_, _, direction, *_) = tap.recvfrom(1 << 18)
                if direction != socket.PACKET_OUTGOING:  # Each was already seen on its way in.
                    file.write(packet)
        _, missed = struct.unpack("II", tap.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
        print(missed)


if __name__ == "__main__":
    _record(sys.argv[1])
