# Another name for normalized.
defaults: [normalized]
