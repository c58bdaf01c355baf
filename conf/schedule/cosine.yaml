# The learning rate follows half a cosine period from lr to 0 at schedule.updates.
name: cosine
