# The learning rate falls linearly from lr to 0 at schedule.updates.
name: linear
