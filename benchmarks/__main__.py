"""Runs the benchmarks: `scripts/benchmark [NAME ...]`. docs/reference/performance.md has their method and figures."""

import sys

from benchmarks import bridge, decks, meaning, outlook, resume, retrieval, scale, shares, study

ALL = {
    each.__name__.rpartition(".")[2]: each
    for each in (bridge, shares, resume, scale, study, decks, retrieval, meaning, outlook)
}

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(ALL)}.")
for name in sys.argv[1:] or ALL:
    print(f"\n## {name}: {ALL[name].__doc__}", flush=True)
    ALL[name].main()
