"""Seeded episodes, their metrics, intervals and paired tests."""
