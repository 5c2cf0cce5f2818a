"""Checking, batching, and runs of many episodes."""

import importlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import rolloutlab as rl
from benchmarks import upstream
from benchmarks.measuring import Figure, benchmark, seconds, speedup

# Not ru_maxrss, which a child inherits from this much larger process.
_PEAK = """
import re, sys, rolloutlab as rl
rl.evaluate("random", "metaworld/reach-v3", episodes=int(sys.argv[1]), max_steps=16, workers=2, progress=False)
print(int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024)
"""


def _reach(obs: Any, instruction: str, step: int) -> Any:
    return np.tile(np.append(np.clip(5 * (obs["state"][-3:] - obs["state"][:3]), -1, 1), 0), (8, 1))


class _Costly:
    first_asked = 0.0

    def predict_batch(self, requests: list[Any]) -> list[Any]:
        self.first_asked = self.first_asked or time.perf_counter()
        time.sleep(0.05)
        return [np.zeros((4, 4))] * len(requests)


@benchmark
def check() -> Iterator[Figure]:
    took = seconds(rl.check, _reach, "metaworld/reach-v3")
    yield Figure("check on a state policy", took, "s", "with the worker's start", most=10)


@benchmark
def batching() -> Iterator[Figure]:
    def timed(workers: int) -> tuple[float, float]:
        policy = _Costly()
        whole = seconds(rl.evaluate, policy, "metaworld/drawer-open-v3", episodes=8, workers=workers, progress=False)
        return whole, time.perf_counter() - policy.first_asked

    one, eight = timed(1), timed(8)
    yield speedup("8 envs over 1, with a policy of 50 ms a batch", one[0], eight[0], 4)
    yield speedup("The same, from the policy's first call on", one[1], eight[1], 4)


@benchmark
def memory() -> Iterator[Figure]:
    few, many = (float(subprocess.check_output([sys.executable, "-c", _PEAK, count])) for count in ("200", "2000"))
    detail = f"{few:.0f} MB at 200 episodes, {many:.0f} MB at 2,000"
    yield Figure("The driver's peak memory grows by", 100 * (many / few - 1), "%", detail, most=5)


@benchmark
def loading() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = importlib.import_module("tests.support").synthetic_run(Path(folder, "run"), 50, 200).path
        code = "import sys, time, rolloutlab as rl; started = time.perf_counter(); rl.load_run(sys.argv[1]).summary()"
        command = [sys.executable, "-c", f"{code}; print(time.perf_counter() - started)", path]
        took = median(float(subprocess.check_output(command)) for _ in range(5))
    yield Figure(
        "load_run and summary, 10,000 episodes", took, "s", "in a new process, with the import of pandas", most=1
    )


@benchmark
def mt50() -> Iterator[Figure]:
    """Not a timing: whether the expert's score on MT50 is upstream's, episode for episode."""
    run = rl.evaluate("expert", "metaworld/mt50", episodes=20, progress=False)
    differing = solved = 0
    for task in run.tasks:
        env = upstream.make(task)
        for result in (result for result in run.results if result["task"] == task):
            steps = list(upstream.expert_steps(env, task, result["seed"]))
            solved += bool(steps[-1][3]["success"])
            differing += (len(steps), bool(steps[-1][3]["success"])) != (result["steps"], result["success"])
    table = run.summary()
    short = ", ".join(
        f"{task} {count}" for task, count in zip(table["task"], table["successes"], strict=True) if count < 20
    )
    detail = f"upstream solves {solved}, rolloutlab {table['successes'].sum()} ({short})"
    yield Figure("Expert on MT50, seeds 0–19: episodes that differ", differing, "", detail, most=0)
