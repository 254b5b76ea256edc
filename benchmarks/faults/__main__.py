"""How often a good grade is wrong through a plant's faults, and how soon it is good again.

    python -m benchmarks.faults [--kind NAME]... [--plant NAME]... [--seed N]...
                                [--save FILE] [--against FILE]

The real series need GRADECAST_DATA. Seeds below 10 keep to the first half of each. Seeds from 10
up start their faults in the second half, and survey the whole.
"""

import argparse
from pathlib import Path

from benchmarks.faults.campaign import PLANTS, SEEDS, Counts, run
from benchmarks.faults.kinds import KINDS
from benchmarks.faults.tables import report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", action="append", choices=KINDS)
    parser.add_argument("--plant", action="append", choices=PLANTS)
    parser.add_argument("--seed", action="append", type=int)
    parser.add_argument("--save", type=Path, help="write the counts as JSON")
    parser.add_argument("--against", type=Path, help="saved counts, to show beside these")
    options = parser.parse_args()
    seeds = options.seed or SEEDS
    before = Counts.load(options.against) if options.against else None
    if before and not {episode.seed for episode in before.episodes}.issuperset(seeds):
        parser.error(f"{options.against} lacks some of these seeds")
    counts = run(options.kind or KINDS, options.plant or PLANTS, seeds)
    if options.save:
        counts.save(options.save)
    print(report(counts, before))


if __name__ == "__main__":
    main()
