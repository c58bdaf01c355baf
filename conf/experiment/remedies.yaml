# @package _global_
# python run.py -m experiment=remedies
# About 2 hours on two cores.
# Whether initialization still matters with momentum, Adam, layer norm and skip connections.
updates: 100000
hydra:
  sweeper:
    params:
      optimizer: sgd,momentum,adam
      norm: none,layer
      residual: false,true
      init: standard,normalized
