"""The device for NVIDIA GPUs.

gpus.py and program.py can always be imported. The other modules may need CuPy.
"""
