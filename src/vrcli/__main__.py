from vrcli.cli.process import program

program()
