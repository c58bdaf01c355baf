# @package _global_
defaults:
  - override /activation: sigmoid
  - override /init: standard
