"""What the command line, D-Bus and the API call: one file for each command, or family of them."""
