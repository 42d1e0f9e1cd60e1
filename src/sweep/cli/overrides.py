"""The arguments of the commands that compose an experiment."""

import argparse


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="+experiment=NAME, KEY=VALUE or ~KEY"
    )
    parser.add_argument(
        "-c", "--cfg", choices=["job"], help="print the composed configuration, and do no more"
    )
    parser.add_argument("--resolve", action="store_true", help="implied by --cfg")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="implied: KEY=A,B is an axis of the one run"
    )
