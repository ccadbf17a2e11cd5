"""The one training loop, its sampler, loss, optimiser and calibration."""
