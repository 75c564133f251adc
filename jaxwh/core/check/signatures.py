"""Check the structure, shapes and dtypes of the results of `reset` and `step`."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxwh.core.agents import agent_shape
from jaxwh.core.check.blame import explain
from jaxwh.core.check.interface import innermost, random_action, raw_step
from jaxwh.core.errors import InputError
from jaxwh.core.masks import has_action_mask, mask_shape
from jaxwh.core.spaces.parts import choice_counts, map_parts


def faults(env: Any, params: Any) -> Iterator[str]:
    """Yield a message for each wrong structure, shape or dtype in the results."""
    bare = innermost(env)
    if changes := list(_changes(*first_step(bare, raw_step(bare), params), agent_shape(bare))):
        yield from changes
        return
    try:
        before, after = first_step(env, env.step, params)
    except Exception as error:
        yield f"`step` cannot be jitted: {explain(error)}"
        return
    if len(after) != 6 or "final_observation" not in after[5]:
        yield (
            "`step` must return (obs, state, reward, terminated, truncated, info), with "
            'info["final_observation"], as gymnax 1.1 does. Inherit it from jaxwh.Environment.'
        )
        return
    yield from _changes(before, after, agent_shape(env))
    yield from _misfits(env.observation_space(params), before[0])
    for name, flag in (("terminated", after[3]), ("truncated", after[4])):
        if flag.dtype != bool:
            yield f"`{name}` is {_spelt(flag)}. Make it a bool, with a comparison such as `> 0`."
    if has_action_mask(env):
        yield from _mask_faults(env, before[0])


def first_step(env: Any, step: Any, params: Any) -> tuple[Any, Any]:
    """Return the shapes and dtypes of the result of `reset`, and of the first `step` after it."""
    key = jax.random.key(0)
    before = jax.eval_shape(env.reset, key, params)
    action = jax.eval_shape(lambda key: random_action(env, params, key), key)
    return before, jax.eval_shape(step, key, before[1], action, params)


def named_leaves(name: str, tree: Any) -> dict[str, Any]:
    """Return the leaves of a pytree by path, such as `{"state.robot.x": ...}`."""
    return {name + jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(tree)}


def same_structure(a: Any, b: Any) -> bool:
    """Whether two pytrees have the same containers and static fields."""
    return len({jax.tree.structure(a), jax.tree.structure(b)}) == 1  # `==` ignores their classes


def _changes(before: Any, after: Any, agents: tuple[int, ...]) -> Iterator[str]:
    if not isinstance(after, tuple) or len(after) not in (5, 6) or not isinstance(after[-1], dict):
        yield "`step_env` must return (obs, state, reward, terminated, info), with a dict for info."
        return
    changes = list(_compare("state", before[1], after[1]))
    yield from changes or _compare("obs", before[0], after[0])
    for name, value, shape in (("reward", after[2], agents), ("terminated", after[3], ())):
        if getattr(value, "shape", None) != shape:
            remedy = "Make it a scalar: index it, or sum over it."
            if shape:
                remedy = f"Give it the shape {shape}, with one value for each agent."
            yield f"`{name}` is {_spelt(value)}. {remedy}"


def _compare(name: str, before: Any, after: Any) -> Iterator[str]:
    old, new = named_leaves(name, before), named_leaves(name, after)
    if old.keys() != new.keys():
        paths = ", ".join(sorted(old.keys() ^ new.keys()))
        yield (
            f"The structure of `{name}` changes in a step, at {paths}. Include every entry at "
            "the reset too, with zeros in place of None."
        )
    elif not same_structure(before, after):
        yield (
            f"The structure of `{name}` changes in a step, so each step would recompile. Keep its "
            "types the same, and do not store a changing value in a `pytree_node=False` field."
        )
    for path in old:
        if path in new and _spelt(old[path]) != _spelt(new[path]):
            what = "shape" if old[path].shape != new[path].shape else "dtype"
            yield (
                f"The {what} of `{path}` changes: {_spelt(old[path])} after a reset, and "
                f"{_spelt(new[path])} after a step. Give it the same {what} in both."
            )


def _misfits(space: Any, obs: Any) -> Iterator[str]:
    given = named_leaves("obs", obs)
    declared = named_leaves("obs", map_parts(lambda part: part, space))
    if given.keys() != declared.keys():
        yield (
            f"The observation is outside its space: it has {', '.join(given)}, and the space has "
            f"{', '.join(declared)}. Change one to match the other."
        )
        return
    for path, part in declared.items():
        expected = jax.ShapeDtypeStruct(part.shape, jax.dtypes.canonicalize_dtype(part.dtype))
        if choice_counts(part) is None:
            fits = given[path].dtype == expected.dtype
        else:
            fits = not jnp.issubdtype(given[path].dtype, jnp.floating)
        if not fits or given[path].shape != expected.shape:
            yield (
                f"`{path}` is outside its space: it is {_spelt(given[path])}, and the space says "
                f"{_spelt(expected)}. Change one to match the other."
            )


def _mask_faults(env: Any, obs: Any) -> Iterator[str]:
    one = jax.tree.map(lambda x: x.update(shape=x.shape[len(agent_shape(env)) :]), obs)
    try:
        shape, mask = mask_shape(env), jax.eval_shape(lambda obs: env.action_mask(obs), one)
    except InputError as error:
        yield f"The action mask cannot be used: {error}."
        return
    except Exception as error:
        yield f"`action_mask(obs)` cannot be jitted: {explain(error)}"
        return
    if getattr(mask, "shape", None) != shape:
        yield (
            f"`action_mask(obs)` is {_spelt(mask)}. Give it the shape {list(shape)}, with an entry "
            "for each choice of action."
        )
    elif jnp.issubdtype(mask.dtype, jnp.inexact):
        yield (
            f"`action_mask(obs)` is {_spelt(mask)}. Make it a bool that is true where an action is "
            "allowed, with a comparison such as `> 0`."
        )


def _spelt(x: Any) -> str:
    return f"{x.dtype}{list(x.shape)}" if hasattr(x, "shape") else f"a {type(x).__name__}"
