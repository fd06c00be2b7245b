"""Options to a call. Heavy imports wait until a command runs, so that --help is instant."""
