from rackwise.cli.main import main

main()
