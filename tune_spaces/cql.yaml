method: cql
preset: quick
grace: 2
parameters:
  learning_rate: { low: 0.0005, high: 0.005, log: true }
  penalty_weight: { low: 0.02, high: 2, log: true } # w
  target_entropy: { low: -3, high: -0.5 }
  discount: { choices: [0.99, 1.0] } # γ
  target_rate: { low: 0.02, high: 0.3, log: true } # τ; a value must travel back 48 steps
  per_budget: { choices: [false, true] } # rewards divided by the budget
