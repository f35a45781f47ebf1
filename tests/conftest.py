import signal

from rvp_sim.runs import collect_less_often

# A shell starts a background job with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
collect_less_often()


def pytest_collection_modifyitems(items):
    """The stories are many and short, so the workers end together if they come last."""
    items.sort(key=lambda item: item.path.parent.name == "stories")


def pytest_collection_finish():
    collect_less_often()  # Else each full collection of garbage walks all the tests and their modules.
