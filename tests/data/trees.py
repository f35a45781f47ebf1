"""Making trees and folders, and looking at what they hold."""

import os
import random

from rvp_data.tree import Tree
from rvp_data.writer import TreeWriter

SECRET = b"s" * 32
MIB = 1 << 20


def noise(size_bytes, seed=0):
    return random.Random(seed).randbytes(size_bytes)


def upload_of(store, files, secret=SECRET):
    writer = TreeWriter(store, secret)
    for path, data in files.items():
        writer.add_bytes(path, data)
    return writer.finish()


def opened(store, upload):
    return Tree(store, upload.manifest, upload.key)


def tree_of(store, files, secret=SECRET):
    return opened(store, upload_of(store, files, secret))


def tree_at(store, source, path=""):
    writer = TreeWriter(store, SECRET)
    writer.add_path(path, source)
    return opened(store, writer.finish())


def contents(tree):
    return {file.path: b"".join(tree.read(file)) for file in tree.files}


def make(root, layout):
    """Bytes make a file, text a link to it, and None a folder."""
    root.mkdir(parents=True, exist_ok=True)
    for name, what in layout.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if what is None:
            path.mkdir(exist_ok=True)
        elif isinstance(what, str):
            path.symlink_to(what)
        else:
            path.write_bytes(what)
    return root


def layout_of(root):
    """The reverse of `make`."""
    layout = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            path = root / folder / name
            what = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            layout[str(path.relative_to(root))] = what
    return layout
