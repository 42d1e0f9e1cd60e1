"""`sweep doctor`"""

import argparse

from sweep.cli import text
from sweep.cli.installs import describe_installs
from sweep.control.doctor import examine
from sweep.planning.compose import compose
from sweep.planning.experiment import read_cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="cluster=NAME or cluster.KEY=VALUE"
    )


def run(args: argparse.Namespace) -> int:
    findings = list(examine(read_cluster(compose(args.overrides))))
    print(text.table([(finding.verdict, finding.subject, finding.text) for finding in findings]))
    for finding in findings:
        for advice in describe_installs(finding.installs):
            print(f"\n{advice}")
    faults = sum(finding.verdict == "fault" for finding in findings)
    print(f"\nFound {text.plural(faults, 'fault')}." if faults else "\nFound no fault.")
    return int(faults > 0)
