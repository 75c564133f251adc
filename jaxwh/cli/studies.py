"""`jaxwh compare` on the folders of sweeps and studies."""

import json
import sys
from pathlib import Path

from jaxwh.cli.output import print_study_comparison
from jaxwh.core.errors import InputError
from jaxwh.runs import folder


def compare(
    sources: list[str], out: Path | None, reference: Path | None, held_out: bool, as_json: bool
) -> None:
    """Run `jaxwh compare` on sweeps or studies. The arguments are the command's flags."""
    from jaxwh.reports import study_files
    from jaxwh.reports.outputs import PAGE
    from jaxwh.reports.study_comparison import compare_sweeps

    if out and out.suffix.lower() in (*PAGE, *(Path(x).suffix for x in study_files.FILES)):
        raise InputError(f"a comparison of sweeps is saved in a folder, and {out} names a file")
    if out is None:
        others = "".join(f"-with-{Path(x).resolve().name}" for x in sources[1:])[:120]
        out = Path(sources[0], f"comparison{others}{'-held-out' * held_out}")
        if out.is_symlink():  # a folder from someone else could contain a malicious link
            raise InputError(f"{out} is a link; delete it, or name a folder with --out")
        folder.check_no_links(out, study_files.FILES)
    if reference and reference.resolve() in [(out / x).resolve() for x in study_files.FILES]:
        raise InputError(
            f"the comparison would replace {reference}; rename that file, or give --out"
        )
    study_files.check_folder(out)
    comparison = compare_sweeps(sources, reference=reference, held_out=held_out)
    if as_json:
        print(json.dumps(comparison.as_dict()), flush=True)
    else:
        print_study_comparison(comparison)
    comparison.save(out)
    print(f"Wrote the figures (PDF, SVG and PNG) and the scores (CSV) in {out}", file=sys.stderr)
