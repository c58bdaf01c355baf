# @package _global_
# python run.py -m experiment=lr_search
# About 3 hours on two cores.
# Validation error against learning rate for tanh and softsign. lr=best then selects the best.
updates: 300000
hydra:
  sweeper:
    params:
      condition: tanh,tanh_n,softsign,softsign_n
      lr: 0.003,0.01,0.03,0.1
