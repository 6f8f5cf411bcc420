# The bandit's network, training and choice. β is left out: it defines the reward that trials are compared by.
method: rlbp
preset: default
grace: 2
parameters:
  learning_rate: { low: 0.0005, high: 0.02, log: true }
  width: { choices: [32, 64, 128] }
  encoding_rate: { low: 0.003, high: 1, log: true }
  campaign_dropout: { low: 0, high: 1 }
  discount: { choices: [0.0, 0.5] } # γ, Eqs. 4 and 5
  top_k: { low: 2, high: 5 } # K, Eq. 8; at 1, the next logs would support no other policy
  temperature: { low: 0.05, high: 1, log: true } # Eq. 8, in standard deviations of the scores
