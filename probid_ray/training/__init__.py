"""The training loop, its checkpoints and the run folder. Nothing here needs Ray."""
