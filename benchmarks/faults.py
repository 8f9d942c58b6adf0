"""Readings lost, duplicated or wrong when the daemon reads node-opcua through a failing network.

.venv/bin/python benchmarks/faults.py [FAULTS [SEED]]      100 faults take about 5 minutes a channel
"""

import asyncio
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.opcua.whole import run_faults


def main(faults: int = 100, seed: int = 0) -> int:
    failed = False
    for channel, encrypted in (("open, anonymous", False), ("encrypted, with a password", True)):
        with tempfile.TemporaryDirectory() as folder:
            result = asyncio.run(run_faults(Path(folder), faults, encrypted=encrypted, seed=seed))
        print(
            f"{faults} faults, {channel}: " + ", ".join(f"{n} {word}" for word, n in result.items()),
            flush=True,
        )
        failed |= any(result[word] for word in ("lost", "duplicated", "wrong"))
    return failed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
