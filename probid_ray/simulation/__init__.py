"""Bidders playing a market: replay, the live auction and simulated logs."""
