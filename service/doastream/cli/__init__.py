"""The `doastream` command. Modules import only typer at the top, so that `--help` is quick."""
