"""hpcgen epistasis. Its function is in command.py."""
