# @package _global_
defaults:
  - override /activation: softsign
  - override /init: normalized
