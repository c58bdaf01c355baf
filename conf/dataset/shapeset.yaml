# An infinite stream of Shapeset-3x2 images.
name: shapeset
source: shapeset
version: 1
centered: true
size: 32
held_out: 10000  # validation and test examples, each
