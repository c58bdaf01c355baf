# The first 100,000 images of the stream for seed 0, in reshuffled epochs.
defaults: [shapeset, _self_]
name: shapeset_100k
examples: 100000
