# @package _global_
# python run.py -m experiment=rectifiers
# About 90 minutes on two cores.
# The four rectifiers under three initializations: errors and dead units.
updates: 200000
hydra:
  sweeper:
    params:
      activation: relu,leaky_relu,prelu,abs
      init: standard,normalized,he
