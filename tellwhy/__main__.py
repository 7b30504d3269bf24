from tellwhy.cli.main import main

main(prog_name="tellwhy")
