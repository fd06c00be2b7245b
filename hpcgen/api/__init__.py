"""The one way in: commands.py for the command line, and functions/ for Python programs."""
