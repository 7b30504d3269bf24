"""Time reading and loading a dataset against a loop that only parses its lines, each as a whole process.

    python benchmarks/loading.py DATA.jsonl [OTHER_FILE ...] [--rounds 3]

Other files, such as the same data in other formats, are only read. The database is SQLite, already set up.
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

from verbalizing import BASELINE_SCRIPT, measure_process

READ_SCRIPT = """
import sys
from corpus.readers.dataset_reader import open_dataset
for batch in open_dataset(sys.argv[1]).iter_batches(): pass
"""
START_SCRIPT = "from tellwhy.server.bootstrap import initialize_django\ninitialize_django()"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("others", type=Path, nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    commands = {
        "json.loads": ["-c", BASELINE_SCRIPT, arguments.data],
        "start Django": ["-c", START_SCRIPT],
        "tellwhy load": ["-m", "tellwhy", "load", arguments.data, "--name", "timed"],
        **{f"read {path.name}": ["-c", READ_SCRIPT, path] for path in (arguments.data, *arguments.others)},
    }
    rounds = []
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as home:
            os.environ |= {"TELLWHY_HOME": home, "DATABASE_URL": ""}
            measure_process("-c", START_SCRIPT)
            rounds.append({name: measure_process(*command) for name, command in commands.items()})

    print(f"{'':28} {'CPU s':>7} {'ratio':>6} {'MB':>5}")
    for name in commands:
        seconds, megabytes = (
            median(measurements[name][0] for measurements in rounds),
            max(measurements[name][1] for measurements in rounds),
        )
        ratio = median(measurements[name][0] / measurements["json.loads"][0] for measurements in rounds)
        print(f"{name:28} {seconds:7.2f} {ratio:6.2f} {megabytes:5.0f}")


if __name__ == "__main__":
    main()
