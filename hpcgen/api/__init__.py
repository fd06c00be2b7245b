"""The one way in: commands.py for the command line, and functions.py for Python programs."""
