"""A guest in which TuneD runs."""

import pytest

from tests.vm.tuned.leftovers import RESET


@pytest.fixture
def tuned(guest):
    """Runs, with no profile."""
    guest.sh("cp -a /etc/tuned /tmp/etc-tuned")
    guest.afterwards(
        f"systemctl disable -q --now tuned; {RESET}; rm -r /etc/tuned; mv /tmp/etc-tuned /etc/tuned"
    )
    guest.sh("""
        sed -i 's/^dynamic_tuning.*/dynamic_tuning = 0/' /etc/tuned/tuned-main.conf
        echo manual > /etc/tuned/profile_mode; : > /etc/tuned/active_profile
        systemctl enable -q --now tuned
    """)
    return guest
