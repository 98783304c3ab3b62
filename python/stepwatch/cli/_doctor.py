import platform

import click

from stepwatch import _core


@click.command()
def doctor() -> None:
    """Show this machine's clock, the cost of a section, and its devices."""
    click.echo(_core.describe_machine(), nl=False)
    click.echo(f"{'python':12}{platform.python_implementation()} {platform.python_version()}")
