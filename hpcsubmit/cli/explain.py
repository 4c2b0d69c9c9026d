"""hpcsubmit explain."""

import click

from hpcsubmit.lint.rules import reference, rules
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.words import suggestion
from hpcsubmit.system.terminal import table


@click.command("explain")
@click.argument(
    "name",
    required=False,
    metavar="[RULE]",
    shell_complete=lambda _, __, start: [n for n in rules() if n.startswith(start)],
)
@click.option("--markdown", is_flag=True, hidden=True)
def command(name: str | None, markdown: bool) -> None:
    """Explain a lint rule, or list them all.

    \b
    Examples:
      hpcsubmit explain
      hpcsubmit explain container-mismatch
    """
    if markdown:
        print(reference(), end="")
    elif name is None:
        print(table(["rule", "needs", "fires when"], [(r.name, r.needs, r.summary) for r in rules().values()]))
    elif rule := rules().get(name):
        print(f"{rule.name}: {rule.summary}\n\n{rule.explanation}")
    else:
        raise InputError(f"there is no rule `{name}`", help=suggestion(name, rules()))
