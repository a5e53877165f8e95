from loopfuse.cli import main

main()
