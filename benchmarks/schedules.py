"""Random schedules of the daemon on files: appends, rotations, kills, refits and other options.

python -m benchmarks.schedules [--schedules 2000] [--first 0]
"""

import argparse
import logging
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.daemon_model import play


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    logging.disable()
    silent, steps = 0, Counter[str]()
    for seed in range(given.first, given.first + given.schedules):
        with tempfile.TemporaryDirectory() as folder:
            faults, story = play(seed, Path(folder))
        steps.update(story)
        if faults:
            silent += 1
            print(f"Seed {seed}: {'; '.join(faults)}", flush=True)
    print(f"{silent:,} of {given.schedules:,} schedules lost or repeated something in silence.")
    print(", ".join(f"{count:,} {name}" for name, count in steps.most_common()))


if __name__ == "__main__":
    main()
