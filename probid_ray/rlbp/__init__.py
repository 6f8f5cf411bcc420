"""RLBP: a daily bandit that picks each campaign's PID gains, and the off-policy estimates that judge it."""
