"""`sweep image`"""

import argparse
import sys

from sweep.control.image import await_image, build_image
from sweep.planning import values
from sweep.planning.compose import compose
from sweep.planning.experiment import read_cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="cluster=NAME, cluster.KEY=VALUE, wait=true",
    )


def run(args: argparse.Namespace) -> int:
    config = compose(args.overrides)
    cluster = read_cluster(config)
    with config.naming_origins():
        wait = values.boolean("wait", config.values.get("wait", False))
    image, build = build_image(cluster)
    if build is None:
        print("The image exists. Delete it to build it again.", *image.notes(), sep="\n")
        print(f"Image: {image.path}")
        return 0
    print(
        f"Job {build.job_id} {'will build' if build.is_new else 'is already building'} the image."
    )
    print(f"Log:   {image.log}\nImage: {image.path}", flush=True)
    if wait:
        try:
            await_image(image)
        except KeyboardInterrupt:
            print(f"\nThe build goes on. End it with: scancel {build.job_id}", file=sys.stderr)
            raise
        print("The image is built, and has passed its checks.", *image.notes(), sep="\n")
    return 0
