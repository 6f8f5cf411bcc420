# The first four validations fall in the supervised phase, which no parameter here changes. No trial stops on those.
method: bert-bidrl
preset: quick
grace: 5
parameters:
  policy_rate: { low: 0.0001, high: 0.003, log: true }
  clip: { low: 0.1, high: 0.4 } # ε, Eq. 5
  gae_lambda: { low: 0.8, high: 1 }
  exploration: { low: 0.1, high: 0.4 } # the policy's first σ, in log(λ / cap)
  epochs: { choices: [1, 2, 3] }
  copies: { choices: [2, 4, 8] } # rollouts that play the same day
  constraint_weight: { low: 0.001, high: 1, log: true } # γ, Eq. 19
  sparsity_weight: { low: 0.001, high: 1, log: true } # η, Eq. 20
  supervised_weight: { low: 0.001, high: 1, log: true } # of Eq. 16 during PPO
