# The first two validations fall in the supervised phase, so no trial stops before the third.
method: reinforce
preset: quick
grace: 3
parameters:
  policy_rate: { low: 0.001, high: 0.05, log: true }
  critic_rate: { low: 0.001, high: 0.03, log: true }
  exploration: { low: 0.1, high: 0.5 } # the policy's first σ, in log(λ / cap)
  final_exploration: { low: 0.05, high: 0.25 }
  width: { choices: [32, 64, 128] }
