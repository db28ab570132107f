"""Loads for the guest."""

SLOW_DISK = "modprobe null_blk nr_devices=1 gb=1 irqmode=2 completion_nsec=20000000; udevadm settle"
