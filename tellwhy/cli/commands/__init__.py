"""One module for each subcommand. They import the apps inside their functions, which keeps `--help` quick."""
