"""Many runs of one config: sweeps, walk-forward validation and studies."""
