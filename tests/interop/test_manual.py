"""The programs in docs/other-libraries.md, with less training."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "other-libraries.md").read_text("utf-8")


def test_the_pages_programs_run():
    program = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    exec(program.replace("100_000", "256"), names := {})
    assert names["frame"].ndim == 3 and names["model"].num_timesteps == 256
    assert names["ppo"].env_params.lidar_range == names["params"].lidar_range
