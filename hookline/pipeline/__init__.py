"""The rules and the wire: classify, decide, back off, encode, sign, POST."""
