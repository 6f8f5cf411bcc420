"""Learning by play: the simulator as Ray actors, and PPO on RLlib."""
