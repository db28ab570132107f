"""A disposable QEMU guest with a real kernel. `python -m tests.vm.lab` drives one by hand."""
