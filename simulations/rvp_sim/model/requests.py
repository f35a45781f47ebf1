"""Asking the tracker, as a client or an admin does: again and again until it answers."""

from rvp_protocol.errors import Unreachable
from rvp_sim.engine.machine import Answer
from rvp_sim.scene import Scene

RETRY_S = 2.0


def ask_tracker(scene: Scene, event: object, then: Answer) -> None:
    """`then` gets the first reply or refusal. The tracker may see the request many times.

    An event that has to be read from the store anew for each try is given as a function.
    """
    answered = False

    def answer(reply: object) -> None:
        nonlocal answered
        if not answered and not isinstance(reply, Unreachable):
            answered = True
            scene.open_requests -= 1
            then(reply)

    def attempt() -> None:
        if not answered:
            if tracker := scene.tracker.process:
                tracker.after(
                    scene.network.delay(), tracker.post, event() if callable(event) else event, answer
                )
            scene.nature.after(RETRY_S, attempt)

    scene.open_requests += 1
    attempt()
