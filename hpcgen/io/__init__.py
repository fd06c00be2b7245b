"""Files in and out, one module to a format."""
