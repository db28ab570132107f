"""First, because the kernel remembers until reboot that vm.min_free_kbytes was once written."""

from tests import contract


def test_the_kernel_keeps_the_contract_that_the_fake_one_does(guest):
    contract.check(guest, guest.hdd)
