"""NVIDIA GPUs. lane.py and device.py need CuPy; the other modules can always be imported."""
