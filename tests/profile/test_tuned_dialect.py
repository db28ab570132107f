from tests.command import moves

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def warnings(document):
    return "\n".join(each["message"] for each in document["warnings"])


def test_tuned_conf_skips_what_it_does_not_know_and_says_so(tuneprof, host):
    text = (
        "[nosuch]\n[vm]\nbad = 1\n[sysctl]\nvm.nosuch = 1\nvm.max_map_count = ${n}\n"
        + SWAP.format('"5"')
    )
    plan = tuneprof("plan", host.profile("old", text, tuned=True))
    assert moves(plan) == {"vm.swappiness": ("60", "5")}
    for said in ("[nosuch]", "bad: ", "vm.nosuch", "${n} is not defined"):
        assert said in warnings(plan)


def test_tuned_conf_gives_a_device_to_its_first_section(tuneprof, host):
    text = "[disk]\nreadahead = 256\n[more]\ntype = disk\ndevices = sda\nreadahead = 512"
    plan = tuneprof("plan", host.profile("old", text, tuned=True))
    assert moves(plan)["sda:readahead"] == ("128", "256")
    assert "[disk] matched first" in warnings(plan)
    assert tuneprof.targets(text)["sda:readahead"] == "512"


def test_tuned_conf_resets_devices_when_a_section_is_declared_again(tuneprof, host):
    host.profile("base", "[disk]\ndevices = sda\nreadahead = 256", tuned=True)
    plan = tuneprof("plan", host.profile("old", "[main]\ninclude = base\n[disk]", tuned=True))
    assert set(moves(plan)) == {"sda:readahead", "nvme0n1:readahead"}
    assert "devices is reset" in warnings(plan)
    assert set(tuneprof.targets("[main]\ninclude = base\n[disk]")) == {"sda:readahead"}


def test_tuned_conf_can_test_for_an_unset_variable(tuneprof, host):
    check = r"""
        [variables]
        unset = \\${cores}
        check = ${f:assertion_non_equal:cores are set:${cores}:${unset}}
    """
    assert "cores are set" in tuneprof.error("plan", host.profile("old", check, tuned=True))
    text = "[main]\ninclude = old\n[variables]\nprepend = true\ncores = 1"
    assert tuneprof("show", host.profile("new", text, tuned=True))["variables"][0]["key"] == "cores"


def test_in_tuned_conf_a_variable_can_restate_what_its_file_set(tuneprof, host):
    host["/etc/tuned/v.conf"] = "x = 1\nx = 3"
    text = "[variables]\ninclude=/etc/tuned/v.conf\ny=${x}\nx=${x}0\n[sysctl]\nvm.swappiness=${x}"
    host.profile("p", text + "\nvm.zone_reclaim_mode=${y}", tuned=True)
    assert [each["after"] for each in tuneprof("plan", "p")["changes"]] == ["30", "3"]


def test_the_queue_count_is_that_of_the_housekeeping_cpus(tuneprof, host):
    text = "[sysctl]\nvm.swappiness = ${f:check_net_queue_count:all}"
    assert tuneprof.targets(text) == {"vm.swappiness": "8"}
    host["/proc/1/status"] = "Cpus_allowed:\t103\nCpus_allowed_list:\t0-1,8"
    assert tuneprof.targets(text) == {"vm.swappiness": "2"}
