method: bc
preset: quick
grace: 2
parameters:
  learning_rate: { low: 0.0002, high: 0.01, log: true }
  log_actions: { choices: [true, false] } # the mean of log λ, or of λ
  draws: { choices: [2, 4, 8] } # a batch holds this many steps of each of its episodes
  weight_decay: { choices: [0.0, 0.1, 1.0] } # against copying the last bids, which the state holds
