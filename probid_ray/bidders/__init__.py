"""Bidders. The rule-based ones do not import torch."""
