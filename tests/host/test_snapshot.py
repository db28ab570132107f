def test_no_link_leads_a_write_out_of_the_root(tuneprof, host, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("1\n")
    host["/etc/inside"] = "1"
    host.path("/sys/kernel/a").symlink_to(outside)
    host.path("/sys/kernel/b").symlink_to("../../../outside")
    host.path("/sys/kernel/c").symlink_to("../../etc/inside")
    for name in "abc":
        tuneprof.apply(f"[sysfs]\n/sys/kernel/{name} = 2", exits=2)
    host.path("vm.swappiness").unlink()
    host.path("vm.swappiness").symlink_to("/etc/inside")
    tuneprof.apply("[sysctl]\nvm.swappiness = 2", exits=3)
    assert (outside.read_text(), host["/etc/inside"]) == ("1\n", "1")
