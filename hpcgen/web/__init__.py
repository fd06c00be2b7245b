"""hpcgen serve: pages and an API that run the command line. It needs the extra `web`."""
