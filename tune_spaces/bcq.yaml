method: bcq
preset: quick
grace: 1
parameters:
  learning_rate: { low: 0.0005, high: 0.005, log: true }
  perturbation: { low: 0.001, high: 0.05, log: true } # φ; its effect compounds, since the state holds the last bids
  kl_weight: { low: 0.002, high: 0.5, log: true } # lower spreads the proposals
  pessimism: { choices: [0.75, 1.0] } # λ
  discount: { choices: [0.99, 1.0] } # γ
  target_rate: { low: 0.02, high: 0.3, log: true } # τ; a value must travel back 48 steps
  log_actions: { choices: [true, false] }
  per_budget: { choices: [false, true] } # rewards divided by the budget
