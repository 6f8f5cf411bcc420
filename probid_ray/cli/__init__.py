"""The command line: flags in, messages out."""
