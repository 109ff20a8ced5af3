"""The table of options in docs/commands.md. `python -m tests.cli.command_reference` rewrites it."""

from collections import defaultdict
from pathlib import Path

from histolens.cli.parser import COMMANDS, command_parser

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
HEADING = "## Options\n"


def expected_page():
    commands = defaultdict(list)
    for name in COMMANDS:
        for action in command_parser(name)._actions[1:]:
            value = f"{{{','.join(action.choices)}}}" if action.choices else action.metavar or ""
            usage = f"{', '.join(action.option_strings)} {value}{'...' * (action.nargs == '+')}"
            commands[usage.strip(), action.help].append(name)
    rows = [
        f"| `{usage}` | {', '.join(names)} | {text} |" for (usage, text), names in commands.items()
    ]
    lines = ["| Option | Commands | Meaning |", "|---|---|---|", *rows, ""]
    return "\n".join([PAGE.read_text("utf-8").partition(HEADING)[0] + HEADING, *lines])


if __name__ == "__main__":
    PAGE.write_text(expected_page(), "utf-8")
