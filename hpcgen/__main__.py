"""The command's entry point. Import nothing more here: a signal is fatal until main() runs."""

import signal


def main() -> None:
    # Block the stop signals during the slow imports. stopping.hold_signals() unblocks them.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1))
    from hpcgen.cli.main import main

    main()


if __name__ == "__main__":
    main()
