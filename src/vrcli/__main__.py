from vrcli.cli.main import program

program()
