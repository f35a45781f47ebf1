"""Import this before libp2p. It leaves out mDNS, WebSockets, the DHT and all else that two `__init__` files
bring in, which is 30 MiB of each process and more than half of the import's time.
"""

import logging
from importlib import import_module

from rvp_net.deferred import defer

defer("libp2p")
defer("libp2p.transport")
import_module("libp2p.custom_types")  # Its modules import each other in a circle, which opens only here.

import_module("libp2p.utils.logging").setup_logging()  # The one thing that its `__init__` does for us.
# Or logging prints libp2p's warnings about every stranger to stderr.
logging.getLogger("libp2p").addHandler(logging.NullHandler())
