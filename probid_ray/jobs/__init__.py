"""Each command as a Ray job. The only importer of Ray."""
