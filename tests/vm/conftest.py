import pytest

from tests.vm.guest_host import ForeignGuest, Guest
from tests.vm.lab import small_guests
from tests.vm.lab.deploy import deploy
from tests.vm.lab.foreign_image import EMULATORS
from tests.vm.lab.image import SUITES
from tests.vm.lab.loader_image import LOADERS
from tests.vm.lab.machine import Machine


def pytest_addoption(parser):
    parser.addoption("--kernel", default="", help="such as 6.1; by default the newest")
    parser.addoption("--suite", choices=SUITES, default="bookworm")
    parser.addoption("--arch", choices=["", *EMULATORS], default="", help="by default x86-64")
    parser.addoption("--loader", choices=["", *LOADERS], default="", help="boot through this")
    parser.addoption("--reuse-guest", action="store_true", help="use the guest that is running")


@pytest.fixture(scope="session")
def booted(request):
    machine = Machine()
    is_ours = not request.config.getoption("--reuse-guest")
    arch = request.config.getoption("--arch")
    try:
        if is_ours and arch:
            small_guests.up(machine, arch)
        elif is_ours:
            machine.up(request.config.getoption("--kernel"), request.config.getoption("--suite"))
        deploy(machine)
        guest = ForeignGuest(machine) if arch else Guest(machine)
        guest.is_fresh = is_ours
        yield guest
    finally:
        if is_ours:
            machine.down()


def _suits_the_guest(item, config):
    has = item.get_closest_marker
    if config.getoption("--loader"):
        return has("through_loader")
    if config.getoption("--arch"):
        return has("every_arch")
    if config.getoption("--suite") != "bookworm":
        return has("every_suite")
    return not has("through_loader")


def pytest_collection_modifyitems(config, items):
    """Any order gives the same results. This one needs the fewest boots."""
    items[:] = [item for item in items if _suits_the_guest(item, config)]

    def turn(item):
        if fresh := item.get_closest_marker("fresh_boot"):
            return 0 if fresh.kwargs.get("stays_fresh") else 1
        return 3 if item.get_closest_marker("spoils_boot") else 2

    items.sort(key=turn)


@pytest.fixture
def guest(booted, request):
    """Every test ends with `off`, and with the kernel as the test found it."""
    fresh = request.node.get_closest_marker("fresh_boot")
    if booted.is_spoiled or (fresh and not booted.is_fresh):
        booted.restart(booted.machine.reboot)
    booted.begin()
    booted.is_fresh = bool(fresh and fresh.kwargs.get("stays_fresh"))
    yield booted
    booted.is_spoiled = bool(request.node.get_closest_marker("spoils_boot"))
    booted.end()
