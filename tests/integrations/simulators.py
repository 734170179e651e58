"""Batches of `Counter`, in the shapes of ManiSkill's and Isaac Lab's environments."""

import gymnasium as gym
import torch
from gymnasium.vector import VectorEnv


class Batch(gym.Env):
    """Every value that it returns is a buffer, which the next step or reset writes into."""

    def __init__(self, lengths=(1, 2, 5), dtype=torch.float32):
        self.num_envs = size = len(lengths)
        self.state = torch.tensor([[length, -1, 0] for length in lengths], dtype=dtype)
        self.rewards, self.got = torch.zeros(size, dtype=dtype), torch.zeros(size)
        self.won, self.lost = torch.zeros(2, size, dtype=torch.bool)

    def restart(self, envs):
        self.state[envs, 1] += 1
        self.state[envs, 2] = 0
        self.got[envs] = 0

    def advance(self, actions):
        self.state[:, 2] += 1
        self.rewards[:] = self.state[:, 2]
        self.got += torch.as_tensor(actions).detach().reshape(self.num_envs)
        ended, even = self.state[:, 2] == self.state[:, 0], self.state[:, 1] % 2 == 0
        self.won[:], self.lost[:] = ended & even, ended & ~even


class IsaacLike(Batch):
    """Resets within the step. Only newer versions, if asked, report what was seen before that."""

    def __init__(self, *args, final_obs=False, **options):
        super().__init__(*args, **options)
        self.reports_final_obs, self.extras = final_obs, {}

    def observe(self):
        return {"policy": self.state, "camera": self.state[:, None].to(torch.uint8)}

    def reset(self, *, seed=None, options=None):
        self.restart(slice(None))
        return self.observe(), self.extras

    def step(self, actions):
        self.advance(actions)
        self.extras |= {"is_success": self.won, "got": {"sum": self.got.clone()}}
        if (ended := self.won | self.lost).any():
            if self.reports_final_obs:
                self.extras["final_obs"] = {key: v.clone() for key, v in self.observe().items()}
            self.extras["log"] = {"Episode_Reward/mean": self.rewards[ended].mean()}
            self.restart(ended)
        return self.observe(), self.rewards, self.won, self.lost, self.extras


class ManiSkillTask(Batch):
    """Never resets by itself."""

    single_action_space = gym.spaces.Box(-1, 1, (1,))

    @property
    def elapsed_steps(self):
        return self.state[:, 2].int()

    def info(self):
        success = (self.elapsed_steps > 0) & self.won
        return {"elapsed_steps": self.elapsed_steps, "success": success, "got": {"sum": self.got}}

    def reset(self, *, seed=None, options=None):
        self.restart((options or {}).get("env_idx", slice(None)))
        return self.state, self.info()

    def step(self, actions):
        self.advance(actions)
        return self.state, self.rewards, self.won, self.lost, self.info()


class ManiSkillVector(VectorEnv):
    def __init__(self, task, auto_reset=True, **metadata):
        self._env, self.num_envs = task, task.unwrapped.num_envs
        self.auto_reset, self.metadata = auto_reset, metadata

    @property
    def unwrapped(self):
        return self._env.unwrapped

    def reset(self, *, seed=None, options=None):
        return self._env.reset(seed=seed, options=options)

    def step(self, actions):
        observations, rewards, won, lost, info = self._env.step(actions)
        if (ended := won | lost).any() and self.auto_reset:
            final_info = info | {"got": {"sum": info["got"]["sum"].clone()}}
            finals = {"final_observation": observations.clone(), "final_info": final_info}
            observations, info = self.reset(options={"env_idx": ended.nonzero()[:, 0]})
            masks = dict.fromkeys(["_final_observation", "_final_info", "_elapsed_steps"], ended)
            info = info | finals | masks
        return observations, rewards, won, lost, info

    def close_extras(self):
        self._env.close()


class Elsewhere(torch.Tensor):
    """As a tensor on a GPU, it has no numbers for numpy until it has been moved."""

    def numpy(self, **options):
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu().")

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()
