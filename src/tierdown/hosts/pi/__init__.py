"""tierdown inside Pi: the extension, and the process that it talks to."""
