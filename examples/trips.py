"""Made-up taxi trips for docs/drift.md, as they were in training or with two faults.

python examples/trips.py FILE [--broken]             # writes 5,000
python examples/trips.py HOST:PORT --send [--broken] # sends 200 a second, to the config "trips"
"""

from __future__ import annotations

import argparse
import itertools
import random
import struct
import time
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

import exparse
from exparse.protos.messages import message_class


def trips(broken: bool, seed: int) -> Iterator[bytes]:
    """When broken, the fare is in cents and the payment in capitals."""
    draw = random.Random(seed)
    while True:
        record = message_class("Example")()
        features = record.features.feature
        miles = round(draw.lognormvariate(0.6, 0.8), 1)
        [payment] = draw.choices([b"Cash", b"Card", b"Voucher"], [60, 37, 3])
        features["miles"].float_list.value.append(miles)
        features["fare"].float_list.value.append((3.25 + 2.5 * miles) * (100 if broken else 1))
        features["hour"].int64_list.value.append(int(draw.triangular(0, 24, 18)))
        features["payment"].bytes_list.value.append(payment.upper() if broken else payment)
        if payment == b"Card":
            features["tip"].float_list.value.append(round(draw.uniform(1, 6), 2))
        yield record.SerializeToString()


def checked(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def main() -> None:
    cli = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    cli.add_argument("where")
    cli.add_argument("--broken", action="store_true")
    cli.add_argument("--send", action="store_true")
    args = cli.parse_args()
    records = trips(args.broken, seed=args.broken + 2 * args.send)
    if not args.send:
        frames = (checked(struct.pack("<Q", len(r))) + checked(r) for r in records)
        Path(args.where).write_bytes(b"".join(itertools.islice(frames, 5000)))
        return
    with exparse.Client(args.where) as client:
        while True:
            client.parse_example(list(itertools.islice(records, 20)), "trips")
            time.sleep(0.1)


if __name__ == "__main__":
    main()
