"""First contact with a GPU: python -m perf.gpu_check --out DIR"""
