"""Runs a command once, and prints its seconds and its peak memory in bytes.

It is a process of its own, and imports little, because a child's peak starts at its parent's.
"""

import os
import subprocess
import sys
import time


def main() -> None:
    if sys.platform == "win32":
        sys.exit("error: peak memory is measured only on Linux and macOS")
    start = time.perf_counter()
    child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main()
