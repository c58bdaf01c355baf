# For square grayscale images: each unit starts as a zero-sum filter over nearby inputs.
_target_: glorot.network.initializations.local
layer: layer
radius: 0.6  # in pixels at layer 1, twice that at layer 2, and so on
first_gain: 8
