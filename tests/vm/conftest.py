import pytest

from tests.vm.guest_host import Guest
from tests.vm.lab.deploy import deploy
from tests.vm.lab.machine import Machine


def pytest_addoption(parser):
    parser.addoption("--kernel", choices=["6.12", "6.1"], default="6.12")
    parser.addoption("--reuse-guest", action="store_true", help="use the guest that is running")


@pytest.fixture(scope="session")
def booted(request):
    machine = Machine()
    is_ours = not request.config.getoption("--reuse-guest")
    try:
        if is_ours:
            machine.up(request.config.getoption("--kernel"))
        deploy(machine)
        guest = Guest(machine)
        # The emulator translates a library anew for each address that it is loaded at.
        guest["kernel.randomize_va_space"] = 0
        yield guest
    finally:
        if is_ours:
            machine.down()


@pytest.fixture
def guest(booted):
    """Every test ends with `off`, and with the kernel as the test found it."""
    booted.begin()
    yield booted
    booted.end()
