from tuneprof.daemon.drift import DriftMemory

CONFIG = "/etc/tuneprof/tuneprof.conf"
PROFILE = "[sysctl]\nvm.swappiness = {}\n[disk]\nreadahead = 256"


def test_repair_is_opt_in_and_metrics_escape_names(tuneprof, host, job, tmp_path):
    odd = tmp_path / 'a"b\\c.conf'
    odd.write_text(PROFILE.format(1))
    tuneprof("apply", str(odd))
    host["vm.swappiness"] = 5
    host[CONFIG] = "metrics_file = /m/tuneprof.prom"
    assert job("check", spare=[])["repaired"] == []
    metrics = host.path("/m/tuneprof.prom").read_text()
    assert 'tuneprof_setting_drifted{setting="vm.swappiness"} 1\n' in metrics
    assert '/a\\"b\\\\c.conf"} 1\n' in metrics
    host[CONFIG] = "repair = yes"
    assert job("check", spare=["sysctl:vm.swappiness"])["repaired"] == []
    assert (len(job("check", spare=[])["repaired"]), host["vm.swappiness"]) == (1, "1")


def test_drift_is_reported_once_and_repair_backs_off():
    memory = DriftMemory()
    drift = [{"id": "a", "wanted": "1", "found": "2"}]
    assert [len(memory.record(each, [])[0]) for each in (drift, drift, [], drift)] == [1, 0, 0, 1]
    repairs = []
    for check in range(40):
        repaired = [] if memory.spared() else ["a"]
        memory.record(drift, repaired)
        repairs += [check] * len(repaired)
    assert repairs == [0, 1, 4, 9, 18, 35]
    for _ in range(80):
        memory.record([], [])
    assert memory.record(drift, ["a"])[1] == []
