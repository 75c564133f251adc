"""Pictures for people, drawn on the host with no display."""

from jaxwh.render.clips import Clip, demo_policy, record_episode, save_episode

__all__ = ["Clip", "demo_policy", "record_episode", "save_episode"]
