"""Time BOS and its peers against a mock model. Exits with 1 if a contestant fails to do the work."""

import argparse
import json
import resource
import sys
from pathlib import Path

from arena import open_arena
from chart import chart
from contestants import BARE, BOS, PEERS
from environments import find_python, install
from report import hardware, render
from results import measure
from workloads import PEER_NAMES, WORKLOADS


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="WORKLOAD", help="of %(choices)s")
    add("--peers", nargs="*", choices=PEER_NAMES, default=PEER_NAMES, metavar="NAME", help="none, or of %(choices)s")
    add("--repeats", type=int, default=5, metavar="N", help="samples behind each median (default: %(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--chart", type=Path, metavar="FILE", help="also draw the comparison with peers here, as an SVG")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def install_all(peer_names, python):
    versions = {}
    for contestant in (BOS, *(peer for peer in PEERS if peer.name in peer_names), BARE):
        if python.version < contestant.python:
            print("Skipping {}: it needs Python {}.{}, and none was found.".format(contestant.name, *contestant.python))
        else:
            versions[contestant.name] = install(contestant, python)
    return versions


def main():
    arguments = parse_arguments()
    # Everyone gets the Python that the most demanding peer needs, so that the interpreter favours nobody.
    python = find_python(max(peer.python for peer in PEERS))
    versions = install_all(arguments.peers, python)
    setting = {"hardware": hardware(), "python": ".".join(map(str, python.version)), "repeats": arguments.repeats}
    print("{hardware}; Python {python}; medians of {repeats}".format(**setting), flush=True)

    # Each of 1,000 chats at once holds a socket in the client and in the mock.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192 if most == resource.RLIM_INFINITY else min(most, 8192), most))

    results = {}
    with open_arena() as arena:
        for name in arguments.only:
            results[name] = measure(WORKLOADS[name], arena, versions, arguments.repeats)
            print(render(name, results[name]), flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(setting | {"workloads": results}, indent=2) + "\n")
    if arguments.chart:
        arguments.chart.write_text(chart(results))
    return int(any("failure" in row for result in results.values() for row in result["rows"].values()))


if __name__ == "__main__":
    sys.exit(main())
