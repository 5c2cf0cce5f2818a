format: 1
name: point
description: A point that moves to a goal. It replays exactly, has no snapshots, and fails on request.
entry_point: env.py:Point
capabilities: [exact_replay, expert]
preload: [numpy]
image_size: 32
options:
  fault: {default: none, choices: [none, print, raise, segfault, exit, hang, input, slow, memory]}
  at: {default: 3, description: The step at which the fault strikes. -1 is the start of the worker.}
  once: {description: A file. The fault strikes only if it is absent and then creates it.}
  seed_with_fault: {description: The only seed that the fault strikes.}
  child: {default: false, description: Start a process that would outlive the worker.}
  scored: {default: true}
tasks:
  near: Go to the near goal.
  far: Go to the far goal.
  "=odd/<b>Name": <img src=x onerror=alert(1)> $x$
suites:
  both: [near, far]
