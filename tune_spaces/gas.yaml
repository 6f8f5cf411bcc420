# The target return's scale k is not here: every validation tries each of `target_scales`.
method: gas
preset: quick
grace: 1
parameters:
  learning_rate: { low: 0.001, high: 0.01, log: true }
  preference: { choices: [value, product, sum] } # a step's reward
  value: { choices: [expected, realised] }
  search_radius: { low: 0.01, high: 0.1, log: true } # its effect compounds, since the policy reads its last action
  expectile: { choices: [0.5, 0.7, 0.9] } # e
  discount: { choices: [0.99, 1.0] } # γ
