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
        first, *lessons = memory.recall("*", session_id=session["session_id"])["memories"]
        data = memory.get(first["id"])["data"]
        key = tuple(int(number) for number in data["observations"][0, :2])
        assert key not in found
        found[key] = session | data | first["context"]["trajectory"] | {"lessons": lessons}
    return found


def assert_whole(episode, length, number):
    expected = [[length, number, step] for step in range(length + 1)]
    np.testing.assert_allclose(episode["observations"], expected, atol=1e-4)
    assert episode["rewards"].tolist() == list(range(1, length + 1))
    assert episode["actions"].shape == (length, 1)
    won = number % 2 == 0
    assert (episode["status"], episode["outcome_score"]) == ("ended", won)
    assert (episode["terminated"], episode["truncated"]) == (won, not won)
    (lesson,) = episode["lessons"]
    np.testing.assert_allclose(lesson["context"]["got"], episode["actions"].sum(), atol=1e-5)


def remember(trajectory):
    length, number, _ = trajectory.observations[0].round()
    return {
        "insight": f"Episode {number:.0f} took {trajectory.steps} steps",
        "context": {"length": length, "got": trajectory.final_info["got"]["sum"]},
    }
