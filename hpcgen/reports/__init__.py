"""Makes the figures and the HTML page of an analysis from what its result files hold.

Each analysis has a module whose report() turns `content.Results` into a `content.Report`, with the
help of `drawing`. `page` renders any report as HTML. Nothing here opens a file itself.
"""
