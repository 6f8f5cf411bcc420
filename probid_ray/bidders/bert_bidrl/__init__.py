"""BERT-BidRL: a pretrained language model as the state encoder of a PPO bidder. `jobs/rl/` trains it."""
