"""A CDK app of stream tables, built with this library or by hand.

Run it as `python -m benchmarks.synth_app ours|plain handler|recipe|relay TABLES FOLDER`.
"""

import sys
from importlib import import_module

from aws_cdk import App, Stack

_TABLES_PER_STACK = 10  # CloudFormation takes 500 resources


def main(side: str, shape: str, tables: str, folder: str) -> None:
    add_table = getattr(import_module(f"benchmarks.synth_{side}"), shape)
    app = App()
    for number in range(int(tables)):
        if number % _TABLES_PER_STACK == 0:
            stack = Stack(app, f"Shop{number}")
        add_table(stack, f"Orders{number}", folder)
    app.synth()


if __name__ == "__main__":
    main(*sys.argv[1:])
