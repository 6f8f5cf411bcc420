"""Log readers and the data set on disk."""
