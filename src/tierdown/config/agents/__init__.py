"""Agent files to definitions. Start at `lookup`.

`folders` finds the files, `document` and `front_matter` parse one, `dialects` and `permissions` translate its host's
words, and `layers` merges the files of one name. A hook needs only `host_agents`, and so loads no translation.
"""
