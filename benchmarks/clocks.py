"""Random partitions, clocks, pauses and restarts: what is lost, and how far results trail."""

import argparse
from collections import defaultdict
from itertools import count, islice

import numpy as np

from tests.support.schedules import READERS, Schedule, play


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--schedules", type=int, default=400, help="a file gets three times as many"
    )
    parser.add_argument("--seed", type=int, default=0, help="that of the first schedule")
    parser.add_argument("--verbose", action="store_true", help="list the schedules that fall short")
    options = parser.parse_args()
    print("| Reader | The stream is | Schedules | Lose an event | Extra trail: median, 99%, most |")
    print("|---|---|--:|--:|--:|")
    seeds = count(options.seed)
    for reader in READERS:
        groups = defaultdict(list)
        for seed in islice(seeds, options.schedules * (3 if reader == "file" else 1)):
            outcome = play(schedule := Schedule.draw(seed), reader)
            groups["hours off" if "hours" in schedule.dating else "on time"].append(outcome)
            if options.verbose and (outcome.lost or outcome.excess_s > 15):
                print(outcome, schedule, flush=True)
        for kind, outcomes in sorted(groups.items(), reverse=True):
            trails = np.percentile([outcome.excess_s for outcome in outcomes], [50, 99, 100])
            lost = sum(outcome.lost > 0 for outcome in outcomes)
            seconds = ", ".join(f"{trail:.0f} s" for trail in trails)
            print(f"| {reader} | {kind} | {len(outcomes):,} | {lost} | {seconds} |", flush=True)


if __name__ == "__main__":
    main()
