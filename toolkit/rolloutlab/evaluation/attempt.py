"""Plays one episode of a run, and turns whatever happens into a record."""

import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rolloutlab.core import blame
from rolloutlab.core.errors import RolloutLabError, StorageError, WorkerError
from rolloutlab.core.ids import EpisodeId
from rolloutlab.envs.env import Env
from rolloutlab.evaluation.folder import Record
from rolloutlab.evaluation.stages import stage_of
from rolloutlab.policies import playing
from rolloutlab.policies.calling import Caller

_TRACEBACK_CHARS = 8000


@dataclass(frozen=True)
class Job:
    """An episode to play, and where its files go."""

    id: EpisodeId
    episode_path: Path
    video_path: Path
    film: tuple[str, ...]
    """The outcomes that get a video."""
    salt: tuple[int, ...] = ()
    """Tells one try of an episode from another, in the seeds that the policy gets."""


def attempt(job: Job, env: Env, caller: Caller, rules: playing.Rules, **routes: Any) -> Record:
    """A worker that dies or hangs is replaced, and the episode gets a second try. `routes` go to `play`."""
    started, before = time.perf_counter(), env._timeline.recorder
    record = Record(task=job.id.task, seed=job.id.seed, outcome="error")
    for record.attempts in (1, 2):
        record.error = record.traceback = None
        try:
            playing.play(env, job.id, caller, rules, salt=job.salt, **routes)
        except Exception as error:
            if env._closed:
                raise  # the run is being stopped, which is not this episode's fault
            record.error = playing.headline(error)
            record.traceback = "".join(traceback.format_exception(error))[-_TRACEBACK_CHARS:]
            if isinstance(error, WorkerError) and not error.traceback:
                continue
        break
    record.elapsed_sec = round(time.perf_counter() - started, 4)
    if env._timeline.recorder is not before:
        _keep(env, job, record)
    return record


def _keep(env: Env, job: Job, record: Record) -> None:
    episode = env.episode
    if record.error is None:
        record.success, record.truncated = episode.success, episode.truncated
        record.outcome = "unscored" if episode.success is None else "success" if episode.success else "failure"
    record.steps, record.chunks, record.clipped = (
        episode.steps,
        len(episode.chunks),
        int(episode.clipped.sum()),
    )
    record.stage = stage_of(episode)
    record.total_reward = float(episode.rewards.sum())
    record.policy_sec = round(float(np.nansum(episode.policy_times)), 6)
    episode.save(job.episode_path)
    record.has_episode = True
    job.video_path.unlink(missing_ok=True)  # an earlier try's
    if record.outcome in job.film:
        try:
            episode.save_video(job.video_path, caption=True, progress=False)
        except StorageError:
            raise
        except RolloutLabError as error:
            if env._closed:
                raise  # the run is being stopped, and its worker with it
            message = f"The result stands, but a video could not be made: {playing.headline(error)}"
            blame.warn(message)
