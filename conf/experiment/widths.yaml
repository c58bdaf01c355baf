# @package _global_
# python run.py -m experiment=widths
# About 30 minutes on two cores.
# Whether normalized init still gains when layers widen or narrow with depth.
updates: 200000
hydra:
  sweeper:
    params:
      width: "[500,750,1000,1250,1500],[1500,1250,1000,750,500]"
      init: standard,normalized
