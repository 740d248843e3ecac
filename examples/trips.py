"""Made-up taxi trips for docs/guides/drift.md, as they were in training or with two faults.

python examples/trips.py FILE [--broken]             # writes 5,000
python examples/trips.py HOST:PORT --send [--broken] # sends 200 a second, to the config "trips"
"""

from __future__ import annotations

import argparse
import itertools
import random
import time
from collections.abc import Iterator

import exparse


def trips(broken: bool, seed: int) -> Iterator[dict[str, object]]:
    """When broken, the fare is in cents and the payment in capitals."""
    draw = random.Random(seed)
    while True:
        miles = round(draw.lognormvariate(0.6, 0.8), 1)
        [payment] = draw.choices([b"Cash", b"Card", b"Voucher"], [60, 37, 3])
        yield {
            "miles": miles,
            "fare": (3.25 + 2.5 * miles) * (100 if broken else 1),
            "hour": int(draw.triangular(0, 24, 18)),
            "payment": payment.upper() if broken else payment,
            "tip": round(draw.uniform(1, 6), 2) if payment == b"Card" else None,
        }


def main() -> None:
    cli = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    cli.add_argument("where")
    cli.add_argument("--broken", action="store_true")
    cli.add_argument("--send", action="store_true")
    args = cli.parse_args()
    rows = trips(args.broken, seed=args.broken + 2 * args.send)
    if not args.send:
        exparse.write_tfrecord(args.where, exparse.encode_examples(itertools.islice(rows, 5000)))
        return
    with exparse.Client(args.where) as client:
        while True:
            client.parse_example(exparse.encode_examples(itertools.islice(rows, 20)), "trips")
            time.sleep(0.1)


if __name__ == "__main__":
    main()
