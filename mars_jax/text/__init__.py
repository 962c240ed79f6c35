"""The `move` tool for language models, and the servers that offer it."""
