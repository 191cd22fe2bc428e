"""Runs the benchmarks that are named, or all. docs/reference/performance.md has their method and figures."""

import argparse
import os

from benchmarks import bridge, meaning, outlook, phone, resume, retrieval, scale, shares, study

ALL = {
    each.__name__.rpartition(".")[2]: each
    for each in (bridge, shares, resume, scale, study, retrieval, meaning, outlook, phone)
}

parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ALL))
study.add_options(parser)
options = parser.parse_args()
unknown = set(options.names) - set(ALL)
if unknown:
    parser.error(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(ALL)}.")
# An installation keeps its bytecode. Without it, each process that is measured would first compile its modules.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in options.names or ALL:
    print(f"\n## {name}: {ALL[name].__doc__}", flush=True)
    if name == "study":
        study.main(options)
    else:
        ALL[name].main()
