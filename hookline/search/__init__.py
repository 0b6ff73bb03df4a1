"""The one version-guarded path into a search index. `writer.writer_for` is the way in."""
