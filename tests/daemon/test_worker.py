import subprocess
import sys

import pytest

from tuneprof.daemon import jobs


@pytest.mark.parametrize("name", jobs.JOBS)
def test_each_job_can_be_found(name):
    assert callable(jobs.find(name))


def test_a_hotplug_loads_no_other_command():
    code = "from tuneprof.daemon import worker; worker.jobs.find('hotplug'); import sys"
    argv = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    loaded = subprocess.run(argv, check=True, capture_output=True, text=True).stdout.split()
    commands = [name for name in loaded if name.startswith("tuneprof.commands.")]
    assert commands == ["tuneprof.commands.unattended"]
