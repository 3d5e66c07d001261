"""Shows incidents to people, and takes their responses.

The router's record of an incident is the source of every view. `listing` gives its public fields, and `groups` gathers
the records of one cause. `story` adds what is known around a group, for both its page and `ebbline explain`.
"""
