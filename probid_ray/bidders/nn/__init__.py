"""What the learned bidders share: the transformer, input scaling and the method contract."""
