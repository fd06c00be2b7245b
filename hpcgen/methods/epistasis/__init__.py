"""Tests of interaction between variants."""
