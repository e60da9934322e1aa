"""No-op tasks as Toil jobs. Each is a function, which spares Toil a shell."""
import os

import toil.lib.misc
from toil.common import Toil
from toil.job import Job


def task(path: str, n: int) -> None:
    with open(path, "a") as ran:
        ran.write(f"{n}\n")


if __name__ == "__main__":
    # The defaults of other batch systems would look for a route out of this machine.
    toil.lib.misc.get_public_ip = lambda: "127.0.0.1"
    parser = Job.Runner.getDefaultArgumentParser()
    parser.add_argument("tasks", type=int)
    options = parser.parse_args()
    root = Job()
    for n in range(options.tasks):
        root.addChildFn(task, os.path.abspath("ran"), n)
    with Toil(options) as workflow:
        workflow.start(root)
