"""From a lane's name to what the settings say about it."""
