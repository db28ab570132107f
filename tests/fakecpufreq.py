"""How intel_pstate.c, amd-pstate.c and cppc_cpufreq.c react to writes, for the fake kernel."""

import errno
import os

from tuneprof import cpulist

CPU = "/sys/devices/system/cpu"
PREFERENCES = "default performance balance_performance balance_power power"
PREFERENCE = "energy_performance_preference"
OFFERED = "energy_performance_available_preferences"
POLICIES = [f"{CPU}/cpufreq/policy{number}" for number in range(2)]


def refusal(number):
    return OSError(number, os.strerror(number))


class Driver:
    """Lays out its files. `react` is called before a write is stored, and may refuse it."""

    name = ""

    def __init__(self, kernel, governor="powersave"):
        self.host = kernel.host
        self.host.numa()
        for cpu, policy in enumerate(POLICIES):
            self.host[f"{policy}/scaling_driver"] = self.name
            self.host[f"{policy}/scaling_available_governors"] = "performance powersave"
            self.host[f"{policy}/scaling_governor"] = "powersave"
            self.host.link(f"{CPU}/cpu{cpu}/cpufreq", policy)
        self.lay_out()
        kernel.reactions.append(self.react)
        for policy in POLICIES:
            assert kernel.accepts(f"{policy}/scaling_governor", governor)
        kernel.writes.clear()

    def lay_out(self):
        pass

    def react(self, path, text):
        folder, _, file = path.rpartition("/")
        getattr(self, f"on_{file}", lambda folder, text: None)(folder, text)


class _SelfGoverning(Driver):
    def lay_out(self):
        for policy in POLICIES:
            self.host[f"{policy}/{PREFERENCE}"] = "balance_performance"
            self.host[f"{policy}/{OFFERED}"] = PREFERENCES

    def on_energy_performance_preference(self, policy, text):
        if text != "performance" and self.host[f"{policy}/scaling_governor"] == "performance":
            raise refusal(errno.EBUSY)


class IntelPstate(_SelfGoverning):
    name = "intel_pstate"
    TOP_WITHOUT_TURBO = 70

    def lay_out(self):
        super().lay_out()
        self.saved = {}
        for name, value in {"no_turbo": 0, "min_perf_pct": 20, "max_perf_pct": 100}.items():
            self.host[f"{CPU}/intel_pstate/{name}"] = value

    def on_scaling_governor(self, policy, text):
        """intel_pstate_hwp_set()."""
        file = f"{policy}/{PREFERENCE}"
        if text == self.host[f"{policy}/scaling_governor"]:
            return
        if text == "performance":
            self.saved[policy], self.host[file] = self.host[file], "performance"
        else:
            self.host[file] = self.saved[policy]

    def on_no_turbo(self, folder, text):
        """store_no_turbo()."""
        if text == "1" and int(self.host[f"{folder}/min_perf_pct"]) > self.TOP_WITHOUT_TURBO:
            self.host[f"{folder}/min_perf_pct"] = self.TOP_WITHOUT_TURBO


class AmdPstate(_SelfGoverning):
    name = "amd-pstate-epp"

    def on_scaling_governor(self, policy, text):
        """amd_pstate_epp_update_limit(), which forgets the old preference."""
        self.host[f"{policy}/{OFFERED}"] = "performance" if text == "performance" else PREFERENCES
        if text == "performance":
            self.host[f"{policy}/{PREFERENCE}"] = "performance"


class CppcWithoutBoost(Driver):
    name = "cppc_cpufreq"

    def lay_out(self):
        for folder in (f"{CPU}/cpufreq", *POLICIES):
            self.host[f"{folder}/boost"] = 0

    def on_boost(self, folder, text):
        """store_boost() and store_local_boost()."""
        raise refusal(errno.EINVAL)


class AcpiCpufreq(Driver):
    """From Linux 6.6, each policy has a boost switch beneath the host's."""

    name = "acpi-cpufreq"

    def lay_out(self):
        for folder in (f"{CPU}/cpufreq", *POLICIES):
            self.host[f"{folder}/boost"] = 1

    def on_boost(self, folder, text):
        """store_boost() and store_local_boost()."""
        if folder not in POLICIES:
            for policy in POLICIES:
                self.host[f"{policy}/boost"] = text
        elif self.host[f"{CPU}/cpufreq/boost"] == "0":
            raise refusal(errno.EINVAL)


class Switchable(IntelPstate):
    """intel_pstate_update_status(), after which the policies and the driver's limits are new."""

    STATUS = f"{CPU}/intel_pstate/status"

    def lay_out(self):
        super().lay_out()
        self.host[self.STATUS] = "active"
        for policy in POLICIES:
            self.host[f"{policy}/scaling_max_freq"] = 3000000

    def on_status(self, folder, mode):
        is_active = mode == "active"
        for name, value in {"no_turbo": 0, "min_perf_pct": 20, "max_perf_pct": 100}.items():
            self.host[f"{folder}/{name}"] = value
        for policy in POLICIES:
            self.host[f"{policy}/scaling_driver"] = self.name if is_active else "intel_cpufreq"
            self.host[f"{policy}/scaling_governor"] = "powersave" if is_active else "schedutil"
            self.host[f"{policy}/scaling_max_freq"] = 3000000
            self.host[f"{policy}/{PREFERENCE}"] = "balance_performance"
            if not is_active:
                self.host.path(f"{policy}/{PREFERENCE}").unlink()

    def on_scaling_governor(self, policy, text):
        if self.host[self.STATUS] == "active":
            if text not in ("performance", "powersave"):
                raise refusal(errno.EINVAL)
            super().on_scaling_governor(policy, text)


class Threads:
    """Two threads in each core, a policy for each thread, and two interrupts. See kernel/cpu.c."""

    CONTROL = f"{CPU}/smt/control"
    IRQS = [f"/proc/irq/{number}/smp_affinity_list" for number in (40, 41)]

    def __init__(self, kernel):
        self.kernel, self.host = kernel, kernel.host
        self.host[self.CONTROL] = "on"
        for cpu in range(8):
            policy = f"{CPU}/cpufreq/policy{cpu}"
            self.host[f"{policy}/scaling_governor"] = "powersave"
            self.host.link(f"{CPU}/cpu{cpu}/cpufreq", policy)
            self.host[f"{CPU}/cpu{cpu}/online"] = 1
        self.host[self.IRQS[0]], self.host[self.IRQS[1]] = "1", "0-7"
        self.run(set(range(8)))
        kernel.reactions.append(self.react)

    def react(self, path, text):
        online = cpulist.parse(self.host[f"{CPU}/online"])
        if path == self.CONTROL and text != self.host[path]:
            self.run(set(range(8)) if text == "on" else {cpu for cpu in online if cpu % 2 == 0})
        elif path.endswith("/online"):
            cpu = int(path.split("/")[-2][3:])
            if text == "1" and cpu % 2 and self.host[self.CONTROL] != "on":
                raise refusal(errno.EPERM)
            self.run(online | {cpu} if text == "1" else online - {cpu})
        elif path in self.IRQS and online.isdisjoint(cpulist.parse(text)):
            raise refusal(errno.EINVAL)

    def run(self, online):
        self.host[f"{CPU}/online"] = cpulist.pack(online)
        self.kernel.busy = {f"{CPU}/cpufreq/policy{n}" for n in range(8) if n not in online}
        for cpu in range(8):
            siblings = cpulist.pack({cpu, cpu ^ 1} & online if cpu in online else ())
            self.host[f"{CPU}/cpu{cpu}/topology/thread_siblings_list"] = siblings
            self.host[f"{CPU}/cpu{cpu}/online"] = int(cpu in online)
        for path in self.IRQS:
            if online.isdisjoint(cpulist.parse(self.host[path])):
                self.host[path] = cpulist.pack(online)
