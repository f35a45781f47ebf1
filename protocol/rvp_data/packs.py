"""The decrypted packs that were read last. All trees share them, so that an idle tree holds none."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

_MAX_BYTES = 12 << 20
_MAX_PACKS = 256


class RecentPacks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._packs: OrderedDict[Hashable, bytes] = OrderedDict()
        self._size_bytes = 0

    def get(self, name: Hashable, decrypt: Callable[[], bytes]) -> bytes:
        with self._lock:
            if name in self._packs:
                self._packs.move_to_end(name)
                return self._packs[name]
        pack = decrypt()
        with self._lock:
            self._size_bytes += len(pack) - len(self._packs.get(name, b""))
            self._packs[name] = pack
            while self._size_bytes > _MAX_BYTES or len(self._packs) > _MAX_PACKS:
                self._size_bytes -= len(self._packs.popitem(last=False)[1])
        return pack


recent_packs = RecentPacks()
