---
# Optional variables: tuneprof_hosts, and tuneprof_root for a host that is a snapshot folder.
- name: Audit the fleet's tuning
  hosts: "{{ tuneprof_hosts | default('all') }}"
  gather_facts: false
  tasks:
    - name: Verify
      tuneprof.linux.facts:
        root: "{{ tuneprof_root | default(omit) }}"
      register: tuneprof_audit
      ignore_unreachable: true
      ignore_errors: true

    - name: Print the drift table
      ansible.builtin.debug:
        msg: "{{ lookup('ansible.builtin.template', 'drift.j2').splitlines() }}"
      run_once: true # noqa: run-once[task]
