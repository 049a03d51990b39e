"""A CDK app of stream tables, built with this library or by hand.

Run it as `python -m benchmarks.synth_app ours|plain handler|recipe|relay TABLES FOLDER`.
"""

import sys
from importlib import import_module

from aws_cdk import App, Stack

_TABLES_PER_STACK = 10  # CloudFormation takes 500 resources


def main(side: str, shape: str, tables: str, folder: str) -> None:
    fill = getattr(import_module(f"benchmarks.synth_{side}"), shape)
    ids = [f"Orders{number}" for number in range(int(tables))]
    app = App()
    for first in range(0, len(ids), _TABLES_PER_STACK):
        fill(Stack(app, f"Shop{first}"), ids[first : first + _TABLES_PER_STACK], folder)
    app.synth()


if __name__ == "__main__":
    main(*sys.argv[1:])
