from rvp_node.cli import main

main()
