"""What TuneD leaves behind."""

# TuneD does not restore the governor of CPUs that share a policy.
RESET = "echo schedutil | tee /sys/devices/system/cpu/cpufreq/policy*/scaling_governor"
