"""The transport adapter under every outgoing request, and its parts."""
