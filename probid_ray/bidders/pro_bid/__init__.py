"""PRO-Bid: constraint-aware generative bidding with Pareto-prioritised regret optimisation."""
