def test_module_parameters(tuneprof, host):
    host["/sys/module/loop/parameters/max_part"] = 0
    tuneprof.apply("[modules]\nloop = max_part=8\nnosuch = a=1")
    assert host["/etc/modprobe.d/zz-tuneprof.conf"].endswith("options loop max_part=8")
    tuneprof("off")
    assert not host.path("/etc/modprobe.d/zz-tuneprof.conf").exists()
