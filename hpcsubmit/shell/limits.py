"""The limit that a script sets on its own memory."""

import math
import re

from hpcsubmit.shell.parser import reached


def address_limit_mib(script: str) -> float:
    """Returns the least `ulimit -v` or `-d` of a script. It is infinite if there is none, or the shell works it out."""
    commands = reached(script) if "ulimit" in script else ()
    lines = "\n".join(each.line for each in commands if each.program == "ulimit")
    return min((int(kib) / 1024 for kib in re.findall(r" -[SH]*[vd] ?(\d{1,18})\b", lines)), default=math.inf)
