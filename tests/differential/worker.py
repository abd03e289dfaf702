"""Judges recipes in another process, since onnxruntime may abort on an odd input, and shrinks those with a fault."""

import faulthandler
import gc
import multiprocessing
import resource
import signal
from collections import Counter

from tests.differential.cases import Fault
from tests.differential.excuses import excuse
from tests.differential.judge import judge
from tests.differential.runs import take_blame

HANG_SECONDS = 30
"""Of CPU time, so that a busy machine makes no hang."""
MOST_BYTES = 2**31
"""A mutant may ask for a vast tensor. Its run must fail, since no deadline stops a kernel that is filling one."""
_KILLED = excuse("a model that shapeutils did not write kills the runtime", of="graphs", share=0.002)


def _serve(connection, folder):
    faulthandler.register(signal.SIGPROF, chain=True)  # shows where it hangs, and then the signal ends the process
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    gc.freeze()  # or each collection would go through all that the imports made
    gc.set_threshold(50_000)
    while True:
        recipe = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        connection.send(judge(recipe, folder))


class Worker:
    def __init__(self, folder):
        self._folder = folder
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._folder), daemon=True)
        self._process.start()
        theirs.close()

    def judge(self, recipe):
        self._connection.send(recipe)
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
        status = self._process.exitcode
        assert status != 1, f"the test's own code raised on {recipe}"
        self.close()
        self._start()
        tally, blamed = Counter(["graphs"]), take_blame(self._folder)
        if status == -signal.SIGPROF or blamed:
            group = "no answer" if status == -signal.SIGPROF else f"{blamed} kills the runtime"
            return tally + Counter(["graphs with a fault"]), [Fault(group, "")]
        print(f"onnxruntime died with status {status} on {recipe}")
        _KILLED.granted(tally)
        return tally, []

    def shrink(self, recipe, fault):
        """The plainest recipe that was found to give a fault of this group, and that fault."""
        for steps in _simpler(recipe.steps) if fault.text else ():
            smaller = recipe._replace(steps=steps)
            for found in self.judge(smaller)[1]:
                if found.group == fault.group and len(found.text) <= len(fault.text):
                    return self.shrink(smaller, found)
        return recipe, fault

    def close(self):
        self._process.kill()
        self._process.join()
        self._connection.close()


def _simpler(steps):
    """The steps with one of them dropped, replaced by its body, or made plainer."""
    for index, step in enumerate(steps):
        plainer = [step._replace(seed=seed) for seed in range(min(step.seed, 8))]
        plainer += [step._replace(body=body) for body in _simpler(step.body)]
        for replacement in dict.fromkeys([(), step.body, *zip(plainer)]):
            yield steps[:index] + replacement + steps[index + 1 :]
