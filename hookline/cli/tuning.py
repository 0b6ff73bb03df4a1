"""Interpreter settings for the commands that pass millions of documents through one process."""

import gc
import sys


def tune_for_bulk_work() -> None:
    # The documents make no reference cycles, so frequent collections would find nothing.
    gc.set_threshold(200_000)
    # Otherwise the threads that talk to the search engine wait too long for the GIL.
    sys.setswitchinterval(0.0002)
