from nbjudge.cli import main

main()
