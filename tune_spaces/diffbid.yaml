# Sizes and diffusion steps are not here: they multiply the cost of every bid.
method: diffbid
preset: quick
grace: 1
parameters:
  learning_rate: { low: 0.002, high: 0.015, log: true }
  inverse_noise: { low: 0.02, high: 0.7, log: true } # how little the inverse model trusts a plan
  guidance: { choices: [1.0, 1.2, 2.0] } # ω; 1 needs no unconditional pass
  target_scale: { low: 0.7, high: 2.5, log: true } # k
  log_actions: { choices: [true, false] }
