"""The programs in which a parent runs, each in a folder of its own. They never import each other."""
