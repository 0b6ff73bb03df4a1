"""Taking erased data out of the private Redis's append-only file.

Redis rewrites that file only when it has doubled and is over 64 MB, which may take years.
"""

from hookline.ledger import current_ledger


class Compactor:
    def __init__(self) -> None:
        #: How erasing stood at the latest rewrite. A new worker cannot know, and so rewrites once.
        self._rewritten_at: tuple[int, ...] = ()

    def rewrite_after_erasures(self) -> None:
        ledger = current_ledger()
        if not ledger.shards.is_private:
            return
        progress = ledger.erasures.progress()
        if any(progress) and progress != self._rewritten_at:
            ledger.erasures.rewrite_append_only_file()
            self._rewritten_at = progress
