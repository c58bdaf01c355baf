# @package _global_
# python run.py -m experiment=second_order
# About 3 hours on two cores.
# The paper's per-parameter learning rates against plain SGD, for tanh under both initializations.
updates: 500000
hydra:
  sweeper:
    params:
      optimizer: sgd,gradient_variance,diagonal_hessian
      init: standard,normalized
