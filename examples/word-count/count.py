"""The map step: prints each word of the listed files with its count. A word is a run of ASCII letters."""

import re
import sys
from collections import Counter

counts = Counter()
with open(sys.argv[1], "rb") as paths:
    for path in paths:
        with open(path.removesuffix(b"\n"), "rb") as file:
            counts.update(re.findall(rb"[a-z]+", file.read().lower()))

for word, count in counts.items():
    print(f"{word.decode()}\t{count}")
