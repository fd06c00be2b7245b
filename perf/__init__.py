"""Benchmarks: whole commands, timed beside their peers. See docs/performance.md."""
