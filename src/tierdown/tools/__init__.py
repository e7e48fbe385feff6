"""The file and shell tools that children use on every engine, and their guards."""
