"""Runs numbered tasks on ranks and threads and keeps their results. It knows no genetics."""
