# @package _global_
# python run.py -m experiment=depth
# About 45 minutes on two cores.
# How the gap between the two initializations depends on depth.
updates: 200000
hydra:
  sweeper:
    params:
      depth: 1,2,3,4,5
      init: standard,normalized
