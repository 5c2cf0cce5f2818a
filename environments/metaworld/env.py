"""MetaWorld's 50 tasks, as upstream runs them, made exact in ``(task, seed)``."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP
from numpy.typing import NDArray

import rolloutlab as rl

from . import shortcuts
from .progress import Progress

CAMERAS = ("corner2", "corner", "corner3", "corner4", "topview", "behindGripper", "gripperPOV")
UPSIDE_DOWN = ("corner", "corner2", "corner3", "corner4")
FINGERTIPS = ("leftEndEffector", "rightEndEffector")

_ROBOT = {"hand_pos": 3, "gripper_opening": 1}
_MOMENT = _ROBOT | {"object_pos": 3, "object_quat": 4, "object2_pos": 3, "object2_quat": 4}
STATE_LAYOUTS = {
    "full": _MOMENT | {f"previous_{name}": width for name, width in _MOMENT.items()} | {"goal_pos": 3},
    "robot": _ROBOT,
}

# The scripted experts rely on the clipping that follows them, and warn of it at every step.
warnings.filterwarnings("ignore", message=r"Constant\(s\) may be too high")


class Upstream:
    """One task's env. Only this and `shortcuts` touch MetaWorld's private attributes."""

    def __init__(self, task: str, corner2_position: list[float] | None) -> None:
        env = self.env = ALL_V3_ENVIRONMENTS[task]()
        # By default the goal is hidden and frozen, reset() ignores its seed, and only set_task() unlocks step().
        env._partially_observable = env._freeze_rand_vec = False
        env._set_task_called = env.seeded_rand_vec = True
        del env.sawyer_observation_space  # cached with the hidden goal's bounds, which would clip it to zero
        env.max_path_length = math.inf  # it would raise at step 501; the step limit is rolloutlab's to keep
        shortcuts.take(env)
        if corner2_position is not None:
            env.model.camera("corner2").pos = corner2_position
        self.view = rl.MujocoView(env.model, env.data, upside_down=UPSIDE_DOWN, hand=FINGERTIPS)
        self.progress = Progress(task, env.model, env.data)
        self.expert = ENV_POLICY_MAP[task]()
        self._shows_first_start = task in ("push-v3", "push-back-v3")  # in the height of step 0's goal marker
        self._built = (self.view.snapshot(), env.model.body_pos.copy(), env.model.site_pos.copy())

    def reset(self, seed: int) -> NDArray[np.float64]:
        # Resets move bodies and sites in the model, some of them relative to where the last reset left them.
        state, self.env.model.body_pos[:], self.env.model.site_pos[:] = self._built
        self.view.restore(state)
        self.env.seed(seed)
        if not self._shows_first_start:
            self.env._reset_hand = self._skip_settling_once
        observation: NDArray[np.float64] = self.env.reset()[0]
        return observation

    def _skip_settling_once(self) -> None:
        """A reset builds the start twice and discards the first's physics, which takes nearly half of its time."""
        del self.env._reset_hand
        self.env._reset_hand(steps=0)

    def snapshot(self) -> tuple[Any, ...]:
        # Upstream's get_env_state() holds qpos and qvel alone, and every task diverges after set_env_state().
        return self.view.snapshot(), self.env._prev_obs.copy(), self.env.curr_path_length

    def restore(self, snapshot: tuple[Any, ...]) -> None:
        physics, previous, self.env.curr_path_length = snapshot
        self.env._prev_obs = previous.copy()
        self.view.restore(physics)


class MetaWorld(rl.Simulator):
    def __init__(self, *, state: str, upright: bool, corner2_position: list[float] | None) -> None:
        if corner2_position is not None and np.shape(corner2_position) != (3,):
            raise rl.ConfigError(f"corner2_position must be [x, y, z], but it is {corner2_position!r}.")
        self._layout, self._upright, self._corner2_position = STATE_LAYOUTS[state], upright, corner2_position
        self._state_size = sum(self._layout.values())
        self._tasks: dict[str, Upstream] = {}
        self._drawn: Upstream | None = None

    def spec(self, task: str) -> rl.RobotSpec:
        return rl.RobotSpec(
            dof_layout={"hand_delta": 3, "gripper": 1},
            cam_names=CAMERAS,
            norm_key="metaworld",
            action_low=[-1.0] * 4,
            action_high=[1.0] * 4,
            action_names=["dx", "dy", "dz", "gripper"],
            state_layout=self._layout,
            control_hz=80,
            max_steps=500,
        )

    def reset(self, task: str, seed: int) -> None:
        if task not in self._tasks:
            self._tasks[task] = Upstream(task, self._corner2_position)
        self._task = self._tasks[task]
        self._observation = self._task.reset(seed)

    def step(self, action: NDArray[np.float32]) -> rl.Transition:
        self._observation, reward, _, _, info = self._task.env.step(action)
        signals = info | self._task.progress.signals(self._observation)
        return rl.Transition(reward=reward, success=bool(info["success"]), signals=signals)

    def observe(self) -> dict[str, Any]:
        return {"state": self._observation[: self._state_size]}

    def render(self, camera: str, size: tuple[int, int], quality: str) -> NDArray[np.uint8]:
        return self.start_render(camera, size, quality)()

    def start_render(self, camera: str, size: tuple[int, int], quality: str) -> Callable[[], NDArray[np.uint8]]:
        if self._drawn is not self._task:
            self.close()  # each task's shadow map and textures take about 100 MB
            self._drawn = self._task
        return self._task.view.start_render(camera, size, quality)

    def policy_image(self, camera: str, size: tuple[int, int]) -> NDArray[np.uint8]:
        image = self.render(camera, size, "reference")
        return image[::-1, ::-1] if camera in UPSIDE_DOWN and not self._upright else image

    def snapshot(self) -> tuple[Any, ...]:
        return self._task.snapshot(), self._observation

    def restore(self, snapshot: tuple[Any, ...]) -> None:
        upstream, self._observation = snapshot
        self._task.restore(upstream)

    def expert_action(self) -> Any:
        return self._task.expert.get_action(self._observation.copy())  # some experts write into their input

    def scene(self) -> dict[str, Any]:
        return self._task.view.scene()

    def poses(self) -> NDArray[np.float32]:
        return self._task.view.poses()

    def close(self) -> None:
        if self._drawn:
            self._drawn.view.close()
