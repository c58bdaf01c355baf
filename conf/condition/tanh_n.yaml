# @package _global_
defaults:
  - override /activation: tanh
  - override /init: normalized
