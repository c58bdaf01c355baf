# @package _global_
# python run.py -m experiment=costs
# About 15 minutes on two cores.
# The log-likelihood against the quadratic cost, which has more plateaus.
updates: 200000
hydra:
  sweeper:
    params:
      cost: nll,quadratic
