"""Covers a Python file that the guard hides. Python would pass over the usual cover, a device, without a word."""

raise PermissionError(13, "Permission denied", __file__)
