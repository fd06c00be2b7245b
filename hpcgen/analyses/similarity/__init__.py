"""hpcgen similarity. Its function is in command.py."""
