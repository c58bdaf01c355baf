# @package _global_
# python run.py -m experiment=figure11
# About 11 hours (3 after table1) on two cores.
# The seven curves of Figure 11: Table 1, the sigmoid at depth 4, and pre-training.
updates: 2500000
hydra:
  sweeper:
    params:
      condition: softsign,softsign_n,tanh,tanh_n,sigmoid,sigmoid_depth4,pretrained
