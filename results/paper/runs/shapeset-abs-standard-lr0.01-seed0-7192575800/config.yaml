dataset:
  name: shapeset
  version: 1
  centered: true
  size: 32
  grey: null
  examples: null
  held_out: 10000
  path: null
  digest: null
activation:
  name: abs
  _target_: glorot.network.activations.Abs
init:
  name: standard
  _target_: glorot.network.initializations.standard
  gain: 1.0
  pretraining: null
bias: 0.1
cost:
  name: nll
  _target_: glorot.network.costs.nll
batch_size: 10
lr: 0.01
seed: 0
updates: 200000
out: results/paper
device: auto
engine: auto
threads: 1
tf32: false
tensorboard: false
checkpoint_seconds: 20.0
depth: 5
width: 1000
