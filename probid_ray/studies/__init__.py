"""The papers' tables and figures: what to train and play for each, and what its results say of the papers' claims."""
