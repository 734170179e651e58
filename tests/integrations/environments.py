"""An environment whose every value says where it came from."""

import gymnasium as gym
import numpy as np


class Counter(gym.Env):
    """Observes (length, episode, step). Even episodes succeed, and odd ones run out of time."""

    observation_space = gym.spaces.Box(0, 1000, (3,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=3):
        # One buffer for all observations, as some simulators have.
        self.state = np.array([length, -1, 0], np.float32)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[1:] = self.state[1] + 1, 0
        self.actions = []
        return self.state, {"episode_number": int(self.state[1])}

    def step(self, action):
        self.state[2] += 1
        self.actions.append(float(action[0]))
        length, episode, step = self.state.tolist()
        won, lost = step == length and episode % 2 == 0, step == length and episode % 2 == 1
        info = {"is_success": won, "got": {"sum": sum(self.actions)}}
        return self.state.copy() if won or lost else self.state, step, won, lost, info


def episodes_in(memory):
    """Each session with its trajectory, by the length and episode that it first observed."""
    found = {}
    for session in memory.sessions(10_000):
        replay = memory.recall("*", session_id=session["session_id"])["memories"]
        if not replay:
            continue
        first, *lessons = replay
        data = memory.get(first["id"])["data"]
        if isinstance(data["observations"], dict):
            data |= data["observations"] | {"observations": data["observations"]["policy"]}
        key = tuple(int(number) for number in data["observations"][0, :2])
        assert key not in found
        found[key] = session | data | first["context"]["trajectory"] | {"lessons": lessons}
    return found


def assert_whole(episode, length, number, has_final_observation=True):
    expected = [[length, number, step] for step in range(length + 1)]
    expected[-1] = expected[-1] if has_final_observation else [np.nan] * 3
    np.testing.assert_array_equal(episode["observations"], expected)
    assert (episode["partial"], episode["has_final_observation"]) == (False, has_final_observation)
    assert episode["rewards"].tolist() == list(range(1, length + 1))
    assert episode["actions"].shape == (length, 1)
    won = number % 2 == 0
    assert (episode["status"], episode["outcome_score"]) == ("ended", won)
    assert (episode["terminated"], episode["truncated"]) == (won, not won)
    (lesson,) = episode["lessons"]
    np.testing.assert_allclose(lesson["context"]["got"], episode["actions"].sum(), atol=1e-5)


def remember(trajectory):
    seen = trajectory.observations
    length, number, _ = (seen["policy"] if isinstance(seen, dict) else seen)[0]
    return {
        "insight": f"Episode {number:.0f} took {trajectory.steps} steps",
        "context": {"length": length, "got": trajectory.final_info["got"]["sum"]},
    }


def assert_partial(episode, steps):
    assert (episode["partial"], episode["steps"], episode["lessons"]) == (True, steps, [])
    assert (episode["status"], episode["outcome_score"]) == ("ended", None)
    assert (episode["terminated"], episode["truncated"]) == (False, False)
    assert (episode["total_reward"], episode["success"]) == (None, None)


def trajectories_in(memory, **facts):
    """The facts and data of each trajectory that has these facts, the oldest first."""
    wanted = {f"trajectory.{name}": value for name, value in ({"first_step": 0} | facts).items()}
    found = memory.recall("*", 10_000, context_filter=wanted)["memories"]
    return [
        each["context"]["trajectory"] | memory.get(each["id"])["data"]
        for each in sorted(found, key=lambda each: each["id"])
    ]
