"""Checks, files, tables and devices: nothing here is about Mars."""
