# The learning rate stays at lr, as in the paper.
name: constant
