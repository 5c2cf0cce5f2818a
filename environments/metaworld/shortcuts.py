"""Quicker ways to the very numbers that upstream computes. The tests hold all 50 tasks to its bits."""

import functools
import inspect
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

_CAN_TRUST = "assume_valid" in inspect.signature(Rotation.from_matrix).parameters


def take(env: Any) -> None:
    env._get_curr_obs_combined_no_goal = functools.partial(_moment, env)
    env.touching_object = functools.partial(_both_pads_press, env)
    task = sys.modules[type(env).__module__]
    if _CAN_TRUST and hasattr(task, "Rotation"):  # SciPy takes longer to check MuJoCo's matrix than to convert it
        vars(task)["Rotation"] = SimpleNamespace(from_matrix=functools.partial(Rotation.from_matrix, assume_valid=True))


def _moment(env: Any) -> NDArray[np.float64]:
    """The hand, the gripper's opening, and a position and a quaternion for each of two objects."""
    moment = np.zeros(18)
    moment[:3] = env.get_endeff_pos()
    moment[3] = min(np.linalg.norm(env.data.body("rightclaw").xpos - env.data.body("leftclaw").xpos) / 0.1, 1.0)
    places, objects = np.reshape(env._get_pos_objects(), (-1, 3)), moment[4:].reshape(2, 7)
    objects[: len(places), :3] = places
    objects[: len(places), 3:] = np.reshape(env._get_quat_objects(), (-1, 4))
    return moment


def _both_pads_press(env: Any, geom: int) -> bool:
    """Upstream makes a Python object of every contact, twice."""
    data = env.data
    pairs, forces = data.contact.geom, data.contact.efc_address
    on_object = (pairs == geom).any(axis=1)
    pads = (data.geom(f"{side}pad_geom").id for side in ("left", "right"))
    return all(sum(data.efc_force[forces[on_object & (pairs == pad).any(axis=1)]]) > 0 for pad in pads)
