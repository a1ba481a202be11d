from head_vision.cli import main

main()
