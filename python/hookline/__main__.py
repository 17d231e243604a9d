"""The hookline command, with Python's components."""

import signal
import sys

from hookline import _C
from hookline._host import Host
from hookline.runner import Runner


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # As for the plain command. The engine catches it while it trains.
    if sys.stdout is sys.__stdout__ and sys.__stdout__:
        sys.__stdout__.reconfigure(line_buffering=True)  # Keeps what hooks print in order with the log.
    with Host(Runner()) as host:
        return _C.command(host, [sys.executable, "-m", "hookline"], sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
