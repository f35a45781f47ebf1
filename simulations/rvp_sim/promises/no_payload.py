"""no-payload: inputs, outputs, checkpoints and logs never pass through a tracker."""

from rvp_protocol.leases import Receipt
from rvp_protocol.link import Claim, Deliver, Hello
from rvp_sim.engine.journal import Broken
from rvp_sim.engine.machine import Machine

BYTES_PER_MESSAGE = 1500
BYTES_PER_ITEM = 100
"""Of a result, a returned task or a listed lease."""
BYTES_PER_TAKEOVER = 1500
LEAST_PAYLOAD_BYTES = 4096
"""Of all that the model stores. It is more than a message has room for."""


def check_message(sender: Machine, message: object, size_bytes: int) -> None:
    """What reaches a tracker may grow with the number of tasks and with nothing else."""
    room_bytes = BYTES_PER_MESSAGE
    if size_bytes <= room_bytes:
        return
    match message:
        case Deliver():
            receipt = message.receipt.verified_earlier(Receipt)
            room_bytes += BYTES_PER_ITEM * (len(receipt.results) + len(receipt.returned or ()))
        case Hello():
            room_bytes += BYTES_PER_ITEM * (len(message.leases) + len(message.claims))
        case Claim():
            room_bytes += BYTES_PER_TAKEOVER * len(message.mandate.takeovers)
    if size_bytes > room_bytes:
        cause = f"{sender} sent the tracker a {type(message).__name__} of {size_bytes:,} bytes."
        raise Broken("no-payload", cause, sender.name)


def check_transfer(asker: Machine, holder: Machine, tracker: Machine) -> None:
    if holder is tracker:
        raise Broken("no-payload", f"{asker} was sent to the tracker to fetch or store data.", asker.name)
