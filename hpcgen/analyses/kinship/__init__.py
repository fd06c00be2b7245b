"""hpcgen kinship. Its function is in command.py."""
