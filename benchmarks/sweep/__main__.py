"""Time every command, page, API call and public function by the clock, at three sizes. For Linux.

    python -m benchmarks.sweep [demo] [large] [tenfold]

It flags what grows faster than its input, and names what it has not timed.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context

from benchmarks.sweep import calls, commands, functions

SIZES = {"demo": (80, 24), "large": (25_000, 1000), "tenfold": (250_000, 10_000)}  # Instances, items of 20 answers.
MAX_GROWTH_RATIO = 15  # For ten times the input, since times drift by a third.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=list(SIZES), metavar="SIZE")
    sizes = parser.parse_args().sizes

    table: dict[str, dict[str, float]] = defaultdict(dict)
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            os.environ |= {"TELLWHY_HOME": f"{directory}/home", "TELLWHY_URL": "", "DATABASE_URL": "", "REDIS_URL": ""}
            os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1"}
            commands.write_inputs(*SIZES[size])
            for module in (commands, calls, functions):
                with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                    for name, seconds in executor.submit(module.measure_timings).result().items():
                        table[name][size] = seconds
                        print(f"{size}: {seconds:8.3f}  {name}", file=sys.stderr)

    print(*(f"{size:>8}" for size in sizes), " seconds")
    for name, row in table.items():
        grows_too_fast = row.get("tenfold", 0) > max(MAX_GROWTH_RATIO * row.get("large", float("inf")), 0.3)
        print(*(f"{row[size]:8.3f}" for size in sizes), "", name + "  GROWS TOO FAST" * grows_too_fast)


if __name__ == "__main__":
    main()
