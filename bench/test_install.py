"""The size of an install without torch. This builds the wheel, and needs a package index."""

import pytest

from scripts import slim


@pytest.mark.shapes("original")  # the report has a table of targets for each shape
def test_slim_environment(timed, benchmark, quick, tmp_path):
    if quick:
        pytest.skip("building the wheel takes minutes")

    def rows():
        slim.environment(tmp_path / "fresh", slim.slim_wheel(tmp_path / "work"))
        label = "MB of a fresh environment with the slim wheel"
        return [(label, ".0f", f"under {slim.TARGET_MB}", [slim.megabytes(tmp_path / "fresh")])]

    benchmark.extra_info.update(rows=timed(rows, table="situations"))
