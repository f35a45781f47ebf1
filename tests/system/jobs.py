"""What several stories need: a task that stays, and the books at a job's end."""

from contextlib import suppress
from decimal import Decimal

import psutil

from tests.harness import eventually

STAYS_AT_FIRST = '[ "$RVP_ATTEMPT" != 1 ] || sleep 3600; echo "attempt $RVP_ATTEMPT"'


def sleeper(network):
    """The node whose task has got as far as `sleep 3600`, and that process."""

    def find():
        for node in network.nodes:
            for process in node.sandboxed("sleep") if node.running else ():
                with suppress(psutil.NoSuchProcess):
                    if process.cmdline() == ["sleep", "3600"]:
                        return node, process
        return None

    return eventually(find)


def available(tenant):
    """Once nothing is held."""
    balance = eventually(lambda: (now := tenant.json("balance")) and Decimal(now["held"]) == 0 and now)
    return Decimal(balance["available"])


def settled(tenant, job):
    return eventually(lambda: (status := tenant.status(job))["settled"] and status)


def outcomes(task):
    return [attempt["outcome"] for attempt in task["attempts"]]
