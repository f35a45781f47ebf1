from rvp.cli.main import main

main()
