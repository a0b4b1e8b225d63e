#!/usr/bin/python3
"""Keeps the distribution's interpreter busy for 4 seconds. It is stripped, and has deep stacks without frame pointers."""
import json
import re
import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


while time.process_time() < 4:
    fibonacci(18)
    rows: dict[str, list[float]] = json.loads(json.dumps({str(n): [n, n * 2.5] for n in range(500)}))
    sorted(rows, key=lambda name: re.sub("1", "2", name))
