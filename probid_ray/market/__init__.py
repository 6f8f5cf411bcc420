"""The market: traffic, the auction, replay, the oracle and the state features."""
