"""hpcgen lmm. Its function is in command.py."""
