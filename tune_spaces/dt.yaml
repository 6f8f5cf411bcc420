# The target return's scale k is not here: every validation tries each of `target_scales`.
method: dt
preset: quick
grace: 2
parameters:
  learning_rate: { low: 0.0001, high: 0.01, log: true }
  steps: { low: 200, high: 2000, log: true } # long schedules learn to copy the last action
  batch_size: { choices: [16, 32] }
  layers: { choices: [1, 2, 3] }
  width: { choices: [32, 48, 64] }
  dropout: { choices: [0.0, 0.1] }
  weight_decay: { low: 0.0001, high: 1, log: true }
  gradient_norm: { choices: [0.25, 1.0] }
