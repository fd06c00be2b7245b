"""The one driver of all analyses: their outputs and lock, memory, devices and forecasts."""
