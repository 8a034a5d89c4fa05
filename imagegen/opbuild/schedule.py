"""Runs tasks side by side, the longest first, within a number of cores and an amount of memory."""

from __future__ import annotations

import math
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Callable, Iterable


@dataclass(eq=False)
class Task:
    run: Callable[[int], Iterable[Task]]
    """Gets its number of threads, and returns the tasks that follow from it."""
    cost: float
    memory: int
    """Bytes for each thread."""
    max_threads: int = 1


def run_tasks(tasks: Iterable[Task], jobs: int, memory: int) -> None:
    """After a failure nothing more is started; it is raised when the running tasks have ended."""
    waiting = list(tasks)
    running: dict[Future[Iterable[Task]], tuple[Task, int]] = {}
    with ThreadPoolExecutor(jobs) as pool:
        while waiting or running:
            waiting.sort(key=lambda task: -task.cost)
            for task in list(waiting):
                free_jobs = jobs - sum(threads for _, threads in running.values())
                free_memory = memory - sum(other.memory * threads for other, threads in running.values())
                # A task gets the share of the cores that it has of the work ahead.
                ahead = sum(other.cost for other in waiting) + sum(other.cost for other, _ in running.values())
                threads = min(
                    task.max_threads, math.ceil(jobs * task.cost / ahead), free_jobs, free_memory // task.memory
                )
                if threads < 1 and running:
                    continue
                threads = max(threads, 1)
                waiting.remove(task)
                running[pool.submit(task.run, threads)] = task, threads
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                del running[done]
                waiting.extend(done.result())
