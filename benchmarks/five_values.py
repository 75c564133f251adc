"""What lets rejax train on gymnax 1.1, with nothing of jaxwh's in its time."""


class FiveValues:
    """A gymnax env whose `step` gives `done` in place of `terminated` and `truncated`."""

    def __init__(self, env):
        self.env, self.name, self.default_params = env, env.name, env.default_params
        self.reset = env.reset
        self.action_space, self.observation_space = env.action_space, env.observation_space

    def step(self, key, state, action, params=None):
        obs, state, reward, terminated, truncated, info = self.env.step(key, state, action, params)
        return obs, state, reward, terminated | truncated, info
