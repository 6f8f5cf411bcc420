# The target return's scale k is not here: every validation tries each of `target_scales`.
method: cdt
preset: quick
grace: 1
parameters:
  learning_rate: { low: 0.0007, high: 0.007, log: true }
  layers: { choices: [1, 2] }
  weight_decay: { low: 0.001, high: 1, log: true }
  target_entropy: { low: -1.5, high: 0.5 } # H0
  relabel_share: { choices: [0.05, 0.2, 0.5] }
