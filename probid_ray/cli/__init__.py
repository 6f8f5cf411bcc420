"""Flags in, messages out. Each command imports its job only once the flags are checked, so errors come fast."""
