"""Time `tellwhy verbalize` on a dataset against a loop that only parses its lines, each as a whole process.

    python benchmarks/verbalizing.py DATA.jsonl [--rounds 3] [--method heatmap ...]

The targets are for 25,000 texts or more, as long as IMDb's reviews. A missed target ends in a non-zero exit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

BASELINE_SCRIPT = "import json, sys\nfor line in open(sys.argv[1], encoding='utf-8'): json.loads(line)"
MAX_RATIOS = {"template": 4, "concise": 6}
MAX_MEGABYTES = 500


def measure_process(*arguments: str | Path) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a Python process."""
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as process:
        stderr = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(stderr)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--method", action="append")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        verbalize = ["-m", "tellwhy", "verbalize", options.data, "--out", Path(directory, "out.jsonl"), "--method"]
        commands = {"json.loads": ["-c", BASELINE_SCRIPT, options.data]}
        commands |= {method: [*verbalize, method] for method in options.method or MAX_RATIOS}
        # Interleave the commands, so that a temporary slowdown of the machine affects all of them.
        rounds = [
            {name: measure_process(*command) for name, command in commands.items()} for _ in range(options.rounds)
        ]

    missed_target = False
    print(f"{'':12} {'CPU s':>7} {'ratio':>6} {'target':>6} {'MB':>5}")
    for name in commands:
        seconds, megabytes = (
            median(round_results[name][0] for round_results in rounds),
            max(round_results[name][1] for round_results in rounds),
        )
        ratio = median(round_results[name][0] / round_results["json.loads"][0] for round_results in rounds)
        print(f"{name:12} {seconds:7.2f} {ratio:6.2f} {MAX_RATIOS.get(name, ''):>6} {megabytes:5.0f}")
        missed_target |= ratio > MAX_RATIOS.get(name, ratio) or megabytes > MAX_MEGABYTES
    sys.exit("A target was missed." if missed_target else 0)


if __name__ == "__main__":
    main()
