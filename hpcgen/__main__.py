from hpcgen.cli.main import main

main()
