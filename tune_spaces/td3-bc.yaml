method: td3-bc
preset: quick
grace: 2
parameters:
  learning_rate: { low: 0.0005, high: 0.005, log: true }
  value_weight: { low: 0.1, high: 5, log: true } # α
  target_noise: { low: 0.01, high: 0.2, log: true } # of the half range of log λ
  discount: { choices: [0.99, 1.0] } # γ
  target_rate: { low: 0.03, high: 0.4, log: true } # τ; a value must travel back 48 steps
  per_budget: { choices: [false, true] } # rewards divided by the budget
