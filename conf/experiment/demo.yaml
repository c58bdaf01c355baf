# @package _global_
# python run.py -m experiment=demo
# About 3.5 minutes on two cores.
# The same tanh network twice: near chance under standard init, learning under normalized.
updates: 40000
lr: 0.01
hydra:
  sweeper:
    params:
      init: standard,normalized
