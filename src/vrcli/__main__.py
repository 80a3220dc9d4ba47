from vrcli.cli.main import main

main()
