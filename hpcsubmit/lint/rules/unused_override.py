"""An `[[override]]` in hpcsubmit.toml matches no call.

A note, since the entry may be meant for a workflow that was not checked. A pattern matches a call's full name, or its
name from any dot on; `hpcsubmit show` lists the names.
"""

NEEDS = "WDL"
