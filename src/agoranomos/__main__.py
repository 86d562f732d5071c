from agoranomos.cli import main

main()
