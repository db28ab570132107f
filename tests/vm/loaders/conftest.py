"""Each test in this folder has a new guest, which boots from its disk through a boot loader."""

import pytest

from tests.vm.guest_host import LoaderGuest
from tests.vm.lab import small_guests
from tests.vm.lab.deploy import deploy
from tests.vm.lab.machine import Machine


@pytest.fixture
def loader(pytestconfig):
    return pytestconfig.getoption("--loader")


@pytest.fixture
def guest(loader):
    machine = Machine()
    try:
        small_guests.up(machine, loader)
        deploy(machine)
        guest = LoaderGuest(machine)
        guest.sh("tuneprof install")
        yield guest
    finally:
        machine.down()
