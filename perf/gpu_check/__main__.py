from perf.gpu_check.check import main

main()
