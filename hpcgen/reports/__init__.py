"""Figures and the HTML page, from what the result files hold. Each analysis has a module."""
