"""The reduce step: adds up the counts of all the map tasks, and prints the commonest word first."""

import sys
from collections import Counter
from pathlib import Path

totals = Counter()
for path in Path(sys.argv[1]).glob("*/counts.tsv"):
    for line in path.read_text().splitlines():
        word, count = line.split("\t")
        totals[word] += int(count)

for word, count in sorted(totals.items(), key=lambda pair: (-pair[1], pair[0])):
    print(f"{word}\t{count}")
