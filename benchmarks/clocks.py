"""Random partitions, clocks, pauses and restarts: what is lost, and how far results trail."""

import argparse

import numpy as np

from tests.support.schedules import READERS, Schedule, play


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=1000, help="for each reader")
    parser.add_argument("--verbose", action="store_true", help="list the schedules that fall short")
    options = parser.parse_args()
    print("| Reader | Schedules | Lost a punctual event | Extra trail: median, 99%, worst |")
    print("|---|--:|--:|--:|")
    for number, reader in enumerate(READERS):
        seeds = range(number * options.schedules, (number + 1) * options.schedules)
        schedules = [Schedule.draw(seed) for seed in seeds]
        outcomes = [play(schedule, reader) for schedule in schedules]
        for schedule, outcome in zip(schedules, outcomes, strict=True):
            if options.verbose and (outcome.lost or outcome.excess_s > 10):
                print(outcome, schedule, flush=True)
        trails = np.percentile([outcome.excess_s for outcome in outcomes], [50, 99, 100])
        lost = sum(outcome.lost > 0 for outcome in outcomes)
        print(f"| {reader} | {len(seeds):,} | {lost} | {', '.join(f'{s:.0f} s' for s in trails)} |")


if __name__ == "__main__":
    main()
