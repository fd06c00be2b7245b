"""The device for NVIDIA GPUs.

stream.py, device.py and multiplier.py need CuPy. The other modules can always be imported.
"""
