"""`python -m hookline` is the same as `hookline`."""

from hookline.cli import main

main(prog_name="hookline")
