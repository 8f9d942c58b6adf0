"""Whole plants under random mixes of troubles: how many wrong values are trusted?

.venv/bin/python benchmarks/trust.py [FIRST_SEED END_SEED]
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.safety.troubled_plant import HOUR_S, Plant, random_troubles

TROUBLED_H, QUIET_H, TROUBLES = 36, 12, 10


def main(seeds=range(1000, 1060)):
    looks = trusted = wrong = wrong_and_trusted = plants = recovered = 0
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            plant = Plant(seed, random_troubles(seed, TROUBLES, TROUBLED_H * HOUR_S))
            tally = plant.run(Path(folder), TROUBLED_H + QUIET_H)
        looks, trusted, wrong = looks + tally.looks, trusted + tally.trusted, wrong + tally.wrong
        wrong_and_trusted += len(tally.wrong_and_trusted)
        plants += bool(tally.wrong_and_trusted)
        back = tally.untrusted_since((TROUBLED_H + QUIET_H - 2) * HOUR_S) <= 12
        recovered += back
        if tally.wrong_and_trusted or not back:
            print(f"seed {seed}: {len(tally.wrong_and_trusted)} wrong and trusted; trust returned: {back}")
    print(f"{len(seeds)} plants, {looks} readings, {trusted / looks:.1%} trusted.")
    share = wrong_and_trusted / max(wrong, 1)
    print(f"Of {wrong} wrong values, {wrong_and_trusted} ({share:.2%}) were trusted, in {plants} plants.")
    print(f"Trust returned in {recovered} plants.")


if __name__ == "__main__":
    main(*([range(*map(int, sys.argv[1:]))] if sys.argv[1:] else []))
