# PRO-Bid's eight hyperparameters. The paper gives a value for none of them.
method: pro-bid
preset: quick
grace: 2 # the first validation comes before regret has done anything
parameters:
  efficiency_decay: { low: 0, high: 5 } # κ, Eq. 9: how sharply sampling favours the frontier
  compliance_exponent: { low: 1, high: 4 } # ω, Eq. 10: how hard a broken cap cuts an episode's weight
  penalty_exponent: { low: 1, high: 5 } # γ, Eq. 18: how hard a broken cap cuts utility; the Score's is 2
  temperature: { low: 0.002, high: 0.5, log: true } # τ, Eq. 21, in units of budget / cap
  counterfactuals: { choices: [2, 4, 8, 16] } # K, Eq. 20
  regret_weight: { low: 10, high: 1000, log: true } # α, Eq. 23; the likelihood pulls with 1 / σ², near 100
  predictor_weight: { low: 1, high: 100, log: true } # β, Eq. 23
  entropy_weight: { low: 0, high: 0.9 } # η, Eq. 23: widens σ by 1 / √(1 - η)
