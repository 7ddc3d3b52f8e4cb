"""A process's memory and CPU, on Linux."""

import os
import re
from pathlib import Path


def memory_mb(pid: int, key: str) -> float:
    """`VmRSS` is resident now. `VmHWM` is its peak, which unlike getrusage's is not inherited."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{key}:\s+(\d+) kB", status)[1]) * 1024 / 1e6


def used_cpu_s(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
