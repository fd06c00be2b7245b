"""Where the command starts. Whatever is imported above main() delays its care for signals."""

import signal


def main() -> None:
    # They wait out the imports, until stopping.hold_signals() takes them.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1))
    from hpcgen.cli.main import main

    main()


if __name__ == "__main__":
    main()
