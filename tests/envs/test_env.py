from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import rolloutlab as rl

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (40, 2)).astype(np.float32)


def test_stepping_out_of_turn(make):
    env = make("point/near")
    with pytest.raises(rl.EpisodeStateError, match=r"env\.reset_episode\(0\) first"):
        env.execute_chunk(ACTIONS)
    env.run_episode(0, "expert")
    with pytest.raises(rl.EpisodeStateError, match=r"over \(success at step \d+\).*rewind"):
        env.execute_chunk(ACTIONS)
    env.close()
    with pytest.raises(rl.EpisodeStateError, match="shut down"):
        env.reset_episode(0)
    assert env.episode.success


def test_out_of_range_actions_are_clipped_and_counted(point):
    point.reset_episode(0)
    assert point.execute_chunk([[2, 0], [0.5, 0], [0, -9]])["clipped"] == 2
    assert point.episode.actions.tolist() == [[1, 0], [0.5, 0], [0, -1]]
    assert point.episode.clipped.tolist() == [True, False, True]


def test_a_chunk_sums_its_rewards_and_keeps_what_did_not_run(point):
    point.reset_episode(0)
    point.execute_chunk(np.zeros((55, 2)))
    result, episode = point.execute_chunk(ACTIONS[:8]), point.episode
    assert result["reward"] == pytest.approx(episode.rewards[55:].sum())
    assert (result["steps"], episode.chunk_starts) == (5, [0, 55])
    assert_array_equal(episode.predicted[1], ACTIONS[:8])
    assert_array_equal(episode.signals["distance"], -episode.rewards)


def test_the_record_is_safe_from_whoever_holds_an_observation(point):
    point.reset_episode(0)["obs"]["state"][:] = 99
    point.execute_chunk(ACTIONS[:2])["obs"]["state"][:] = 99
    before = point.episode
    point.execute_chunk(ACTIONS[:2])
    assert before.steps == 2
    assert np.abs(point.episode.states).max() < 1


@pytest.mark.parametrize(
    ("episode_id", "message"),
    [
        (3, "has 2 tasks, so name one"),
        (("egde", 0), "Did you mean 'edge'"),
        (("edge", -1), "seed"),
        (("edge", 16), "0 to 15"),
    ],
)
def test_a_wrong_episode_id(make, episode_id, message):
    with pytest.raises(rl.ConfigError, match=message):
        make("grid/both").reset_episode(episode_id)


def test_instructions_can_be_replaced_by_task(make):
    env = make("point/both", instruction={"far": "Run!"})
    start = env.reset_episode(("far", 0))
    assert (start["instruction"], start["task_desc"]) == ("Run!", "Go to the far goal.")
    assert env.reset_episode(("near", 0))["instruction"] == "Go to the near goal."


def test_asking_for_an_image_says_how_to_get_one(point):
    with pytest.raises(KeyError, match=r"cameras=\['top'\]"):
        point.reset_episode(0)["obs"]["images"]["top"]


@pytest.mark.parametrize("env_id", ["point/near", "grid/edge"])
def test_history_lists_consecutive_steps_with_their_images(make, env_id):
    env, single = make(env_id, history=3, cameras=["top"]), make(env_id, cameras=["top"])
    seen = [single.reset_episode(1)["obs"]]
    while not single.episode.done:
        seen.append(single.execute_chunk(single.expert_chunk(1))["obs"])
    actions, last = single.episode.actions, len(seen) - 1

    def check(obs, steps):
        assert [each["step"] for each in obs["history"]] == steps
        for each in obs["history"]:
            assert_array_equal(each["state"], seen[each["step"]]["state"])
            assert_array_equal(each["images"]["top"], seen[each["step"]]["images"]["top"])

    check(env.reset_episode(1)["obs"], [0, 0, 0])
    check(env.execute_chunk(actions[:1])["obs"], [0, 0, 1])
    check(env.execute_chunk(actions[1:6])["obs"], [4, 5, 6])
    check(env.execute_chunk(np.concatenate([actions[6:], actions]))["obs"], [last - 2, last - 1, last])  # ends early
    check(env.rewind(1)["obs"], [0, 0, 1])
    check(env.rewind(5)["obs"], [3, 4, 5])


def test_record_images_keeps_what_the_policy_saw(make, tmp_path):
    env = make("point/far", cameras=["top", "mirror"], image_size=(20, 30), record_images=True)
    env.reset_episode(0)
    obs = env.execute_chunk(ACTIONS[:5])["obs"]
    loaded = rl.load_episode(env.episode.save(tmp_path / "e.npz"))
    assert_array_equal(loaded.policy_images(5)["mirror"], obs["images"]["mirror"])
    with pytest.raises(rl.NotFoundError, match="record_images"):
        loaded.policy_images(4)


def test_branches_can_be_returned_to(point):
    point.reset_episode(0)
    point.execute_chunk(ACTIONS[:20])
    first = point.episode
    point.rewind(-15)
    assert point.rewind(8)["obs"]["step"] == 8  # forward again, as nothing has happened since
    assert_array_equal(point.episode.predicted[0], ACTIONS[:20])
    point.execute_chunk(-ACTIONS[:4])
    second = point.episode
    assert (point.branches, second.chunk_starts) == ([first], [0, 8])
    with pytest.raises(rl.ConfigError, match="from -12 to 12"):
        point.rewind(13)
    assert_array_equal(point.restore(first)["obs"]["state"], first.states[-1])
    assert point.branches == [second]
    point.reset_episode(0)
    assert point.branches == []


def test_a_saved_episode_can_be_taken_up_in_another_env(make, point, tmp_path):
    point.run_episode(4, "random")
    episode, env = rl.load_episode(point.episode.save(tmp_path / "e.npz")), make("point/both")
    env.restore(episode, 10)
    env.execute_chunk(episode.actions[10:])
    assert_array_equal(env.episode.states, episode.states)
    with pytest.raises(rl.ConfigError, match="scored=True"):
        make("point/far", scored=False).restore(episode)
    with pytest.raises(rl.ConfigError, match="is from point"):
        make("grid/edge").restore(episode)


def test_a_rewind_that_diverges_says_so(make):
    env = make("grid/corner", drift=True)
    env.reset_episode(0)
    env.execute_chunk(["right"] * 5)
    with pytest.warns(rl.ReplayWarning, match="at step 3.*does not promise"):
        moment = env.rewind(3)
    assert moment["diverged"]
    assert env.episode.diverged_at == 3
    assert_array_equal(env.episode.states[-1], moment["obs"]["state"])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["step", "rewind", "ask", "draw"]), st.integers(1, 20)), max_size=8))
def test_any_mix_of_moves_leaves_an_episode_that_its_actions_explain(metaworld, moves):
    env, rng = metaworld, np.random.default_rng(0)
    env.reset_episode(("push-v3", 2))
    for move, count in moves:
        if move == "step":
            env.execute_chunk(rng.uniform(-1, 1, (count, 4)))
        elif move == "rewind":
            env.rewind(max(env.episode.steps - count, 0))
        elif move == "ask":
            env.expert_chunk(count)
        else:
            env.episode.frame(size=32)
    env.execute_chunk(np.zeros((2, 4)))
    mixed = env.episode
    env.reset_episode(mixed.id)
    env.execute_chunk(mixed.actions)
    assert_array_equal(env.episode.states, mixed.states)
    assert_array_equal(env.episode.rewards, mixed.rewards)


def test_reset_and_step_for_training_frameworks(point):
    start = point.reset(seed=5)
    assert (start.observation["step"], start.reward, start.done) == (0, 0.0, False)
    result = point.step([1, 0])
    assert (result.observation["step"], result.reward, result.done) == (1, point.episode.rewards[0], False)
    point.reset()
    assert point.episode.id == ("far", 6)
    with pytest.raises(rl.ActionError, match="execute_chunk"):
        point.step(ACTIONS)


def test_gymnasiums_habits_are_told_the_way(point):
    with pytest.raises(rl.ConfigError, match=r"not a tuple.*obs, instruction, task_desc.*to_gymnasium"):
        _obs, _instruction, _description = point.reset_episode(0)
    with pytest.raises(rl.ConfigError, match="not a tuple"):
        _obs, *_ = point.step([0, 0])
    result = point.reset_episode(0)
    assert list(result) == [*result] == list(dict(result)) == ["obs", "instruction", "task_desc"]
    with pytest.raises(KeyError, match=r"""result\["obs"\]\['state'\]"""):
        result["state"]
    with pytest.raises(AttributeError, match=r"robot_spec.*to_gymnasium"):
        point.action_space  # noqa: B018
    with pytest.raises(AttributeError, match="no attribute 'rewnd'"):
        point.rewnd(0)


def test_threads_take_turns(point):
    point.reset_episode(0)
    with ThreadPoolExecutor(4) as threads:
        steps = list(threads.map(lambda _: point.execute_chunk(np.zeros((2, 2)))["obs"]["step"], range(20)))
    assert sorted(steps) == list(range(2, 42, 2))
