"""Train and judge auto-bidders under a budget and a cost cap."""

__version__ = "0.1.0"
