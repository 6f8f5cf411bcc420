method: iql
preset: quick
grace: 2
parameters:
  learning_rate: { low: 0.0005, high: 0.005, log: true }
  inverse_temperature: { low: 1, high: 100, log: true } # β
  expectile: { choices: [0.5, 0.7, 0.9] } # e
  discount: { choices: [0.99, 1.0] } # γ
  target_rate: { low: 0.02, high: 0.3, log: true } # τ; a value must travel back 48 steps
  log_actions: { choices: [true, false] }
  per_budget: { choices: [false, true] } # rewards divided by the budget
