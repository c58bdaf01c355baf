# @package _global_
# python run.py -m experiment=table1
# About 8 hours on two cores.
# The five rows of the paper's Table 1. Add dataset=mnist for that column.
updates: 2500000
hydra:
  sweeper:
    params:
      condition: softsign,softsign_n,tanh,tanh_n,sigmoid
