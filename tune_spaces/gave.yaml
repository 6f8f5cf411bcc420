# The target return's scale k is not here: every validation tries each of `target_scales`.
method: gave
preset: quick
grace: 1
parameters:
  learning_rate: { low: 0.001, high: 0.01, log: true }
  form: { choices: [full, stable] }
  exploration_radius: { low: 0.003, high: 0.05, log: true } # at the paper's 0.5, bids fall until nothing is won
  prediction_weight: { low: 0.2, high: 10, log: true }
  exploration_weight: { low: 0.01, high: 2, log: true }
