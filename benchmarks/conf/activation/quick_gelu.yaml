# An activation that has no kernel.
_target_: benchmarks.baselines.QuickGelu
