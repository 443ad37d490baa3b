from typing import Annotated

import typer


def command(remove: Annotated[bool, typer.Option("--remove", help="Undo it.")] = False) -> None:
    """Add Lanescope to the desktop's menu, and open .lanes files with it."""
    from lanescope import desktop

    for path in desktop.remove() if remove else desktop.install():
        print("Removed" if remove else "Wrote", path)
