"""The real kernel does what the fake one does."""

import pytest

from tests import contract


@pytest.mark.fresh_boot(stays_fresh=True)
def test_the_kernel_keeps_the_contract_that_the_fake_one_does(guest):
    contract.check(guest, guest.hdd)
