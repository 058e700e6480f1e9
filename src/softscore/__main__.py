from softscore.cli import main

main()
