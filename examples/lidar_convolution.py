"""A network of your own: a 1-D convolution round the lidar's beams.

jaxwh train WarehouseLidar-v0 --encoder examples.lidar_convolution:LidarConvolution
"""

import flax.linen as nn
import jax.numpy as jnp

import jaxwh


class LidarConvolution(nn.Module):
    channels: int = 4
    stride: int = 4

    @nn.compact
    def __call__(self, obs):
        nearness = 1 / jnp.maximum(obs["lidar"], 0.3)
        # A dense layer over windows, since XLA's own convolution is slow inside a scan on a CPU.
        # Each window spans two strides, and the last wraps round.
        halves = nearness.reshape(-1, self.stride)
        windows = jnp.concatenate([halves, jnp.roll(halves, -1, axis=0)], axis=-1)
        scan = nn.relu(nn.Dense(self.channels)(windows)).ravel()
        goal = obs["goal"] * jnp.array([1.0, 1.0, 0.1])  # an encoder's input is not normalised
        return jnp.concatenate([scan, goal, obs["wheel_speeds"], obs["last_action"]])


if __name__ == "__main__":
    run = jaxwh.train("WarehouseLidar-v0", "runs/convolution", encoder=LidarConvolution())
    print(run, run.metrics[-1]["delivery_rate"])
