from rvp_tracker.cli import main

main()
