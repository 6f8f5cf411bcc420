# The practice ranges are left out: narrowing them helps validation, at the cost of markets that it never shows.
method: pro-bid-replay
preset: quick
grace: 2
parameters:
  learning_rate: { low: 0.0005, high: 0.01, log: true }
  imitation_share: { low: 0.1, high: 0.4 } # of the steps, trained as pro-bid first
  rollouts: { choices: [2, 4, 8] } # replayed days for each episode of the batch
  spliced_share: { low: 0, high: 1 } # more helps when there are few periods
  width: { choices: [32, 48, 64] }
  layers: { choices: [1, 2] }
