from duologue.site.cli import main

main()
