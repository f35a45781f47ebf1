"""Importing a package's modules without running its `__init__`, until someone wants a name from that."""

import sys
from importlib.util import find_spec, module_from_spec


def defer(package: str) -> None:
    """A program that uses the package itself, beside us, still finds all of it."""
    if package in sys.modules:
        return
    spec = find_spec(package)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named '{package}'", name=package)
    module, loader = module_from_spec(spec), spec.loader

    def load_and_get(name: str) -> object:
        if vars(module).pop("__getattr__", None):
            loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = load_and_get
    sys.modules[package] = module
    parent, _, name = package.rpartition(".")
    if parent:
        setattr(sys.modules[parent], name, module)
