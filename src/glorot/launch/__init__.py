"""Resolve overrides into configs, and plan, run and monitor sweeps."""
