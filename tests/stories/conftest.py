from tests.sim.conftest import make_world, pytest_runtest_call, world

__all__ = ["make_world", "pytest_runtest_call", "world"]
