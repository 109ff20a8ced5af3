"""The commands that add a launcher or an add-on."""

from argparse import Namespace

from histolens.cli.terminal import shown_progress
from histolens.desktop import installing, launchers
from histolens.desktop.add_ons import ADD_ONS


def launcher(options: Namespace) -> int:
    """`histolens launcher`"""
    print(launchers.remove_launcher() if options.remove else launchers.add_launcher())
    return 0


def install(options: Namespace) -> int:
    """`histolens install ADD-ON`"""
    add_on = ADD_ONS[options.add_on]
    if not add_on.is_installed:
        print(add_on.size, flush=True)
    with shown_progress() as progress:
        outcome = installing.install(add_on, progress)
    print(outcome)
    return 0
